"""Stand-ins for NVIDIA's hardware and repositories. They run inside the lab, and load no module.

`python -m lab.nvidia HOST` publishes the repositories and gives that host two T4s that nouveau will not let go of.
The driver's libraries are in nvidia_driver.c, which lists the faults that a test can give them.
"""

import functools
import hashlib
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from . import api
from .host import SHARED

STATE = "/var/lib/stand-in-gpu"
VARIABLES = {
    "ray_driver_repo_url": "file:///shared/nvidia/repos",
    "ray_driver_toolkit_url": "file:///shared/nvidia/toolkit",
}
KEYRING = "/usr/share/keyrings/cuda-archive-keyring.gpg"
T4, P100 = "0x1eb8", "0x15f8"

# While STATE/broken exists, the driver does not answer.
SMI = f"""#!/bin/sh
count=0
for link in /sys/bus/pci/devices/*/driver; do
    if [ "$(readlink $link)" = ../../drivers/nvidia ] && [ ! -e {STATE}/broken ]; then
        echo "GPU $count: Tesla T4 (UUID: GPU-0000000$count-0000-0000-0000-000000000000)"
        count=$((count + 1))
    fi
done
[ $count = 0 ] || exit 0
echo "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver." \\
    "Make sure that the latest NVIDIA driver is installed and running."
exit 9
"""
_MODPROBE = f"""#!/bin/sh
cd {STATE}
fail() {{ echo "modprobe: $1" >&2; exit 1; }}
case "$*" in
"-r nouveau")
    [ ! -e console ] || fail "FATAL: Module nouveau is in use."
    rm -f devices/*/driver ;;
nvidia)
    [ -e /usr/lib/nvidia.ko ] || fail "FATAL: Module nvidia not found in directory /lib/modules/$(uname -r)"
    ! readlink devices/*/driver | grep -q nouveau || fail "ERROR: could not insert 'nvidia': No such device"
    for device in devices/*; do ln -sfn ../../drivers/nvidia $device/driver; done ;;
esac
"""
# As from 1.19.1 on: a spec has the field additionalGids, of CDI 0.7.0, unless a feature flag turns that off.
NVIDIA_CTK = f"""#!/bin/sh
[ ! -d {STATE} ] || echo "$*" >> {STATE}/nvidia-ctk.log
[ "$1 $2" = "cdi generate" ] || exit 0
vendor=nvidia.com version=0.7.0 groups="additionalGids: [44]"
[ "$NVIDIA_CTK_CDI_GENERATE_FEATURE_FLAGS" != no-additional-gids-for-device-nodes ] || version=0.5.0 groups=
for word; do
    case $word in --output=*) output=${{word#*=}} ;; --vendor=*) vendor=${{word#*=}} ;; esac
done
echo "kind: $vendor/gpu
cdiVersion: $version
devices:
- name: all
  containerEdits:
    env: [STAND_IN_GPUS=all]
    $groups" > "$output"
"""
# What the kernel and udev do at a boot. Without /run/systemd/container the host counts as a machine.
_BOOT = f"""#!/bin/sh -e
cd {STATE}
mount --bind devices /sys/bus/pci/devices
rm -f /run/systemd/container devices/*/driver
if ! grep -qs '^blacklist nouveau' /etc/modprobe.d/*.conf; then
    for device in devices/*; do ln -s ../../drivers/nouveau $device/driver; done
fi
/usr/local/sbin/modprobe nvidia || true
"""
_UNIT = f"""[Unit]
DefaultDependencies=no
Before=sysinit.target
[Service]
Type=oneshot
ExecStart={STATE}/boot
"""
# As Ubuntu ships it.
_PERSISTENCE = """[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/bin/echo nvidia-persistenced --user nvidia-persistenced --no-persistence-mode --verbose
"""


def _put(host, files):
    for path, text in files.items():
        script = 'mkdir -p "${1%/*}" && cat > "$1" && chmod "$2" "$1"'
        api.execute(host, ["sh", "-c", script, "sh", path, "755" if text.startswith("#!") else "644"], input=text)


def build_libraries(folder, *options):
    """Compile the stand-in for CUDA's driver library and NVML into that folder, and return the two files."""
    cuda, nvml = Path(folder, "libcuda.so.1"), Path(folder, "libnvidia-ml.so.1")
    source = Path(__file__).with_name("nvidia_driver.c")
    subprocess.run(["gcc", "-shared", "-fPIC", *options, "-o", cuda, source], check=True)
    shutil.copy(cuda, nvml)
    return cuda, nvml


@functools.cache
def _libraries():
    folder = SHARED / "nvidia/lib"
    folder.mkdir(parents=True, exist_ok=True)
    return build_libraries(folder)


def plug(host, ids, *, console=False, driver=False):
    """With `console`, nouveau cannot be unloaded. With `driver`, the host's image came with one."""
    files = {
        f"{STATE}/devices/0000:00:0{slot}.0/{name}": f"{value}\n"
        for slot, number in enumerate(ids, start=4)
        for name, value in {"vendor": "0x10de", "device": number, "class": "0x030200"}.items()
    }
    files |= {f"{STATE}/boot": _BOOT, "/etc/systemd/system/stand-in-gpu.service": _UNIT}
    files |= {
        "/usr/local/sbin/modprobe": _MODPROBE,
        "/usr/local/sbin/modinfo": "#!/bin/sh\ntest -e /usr/lib/nvidia.ko\n",
    }
    if console:
        files[f"{STATE}/console"] = ""
    if driver:
        files |= {
            "/usr/bin/nvidia-smi": SMI,
            "/usr/lib/nvidia.ko": "",
            "/etc/modprobe.d/own.conf": "blacklist nouveau\n",
        }
        api.execute(host, ["cp", *(f"/shared/{path.relative_to(SHARED)}" for path in _libraries()), "/usr/lib"])
    _put(host, files)
    api.execute(host, f"install -m 666 /dev/null {STATE}/contexts")
    api.execute(host, f"systemctl --root=/ add-wants sysinit.target stand-in-gpu.service && {STATE}/boot")


def add_toolkit(host):
    _put(host, {"/usr/bin/nvidia-ctk": NVIDIA_CTK})


def _package(folder, name, version, files=None, **fields):
    """Build one, and return its entry in the index."""
    head = {"Package": name, "Version": version, "Architecture": "all", "Maintainer": "lab", "Description": name}
    control = "".join(f"{key}: {value}\n" for key, value in {**head, **fields}.items())
    target = folder / f"{name}_{version}_all.deb"
    with tempfile.TemporaryDirectory() as tree:
        Path(tree).chmod(0o755)
        for path, text in {"/DEBIAN/control": control, **(files or {})}.items():
            file = Path(tree + path)
            file.parent.mkdir(parents=True, exist_ok=True)
            data = text.encode() if isinstance(text, str) else text
            file.write_bytes(data)
            file.chmod(0o755 if data.startswith(b"#!") else 0o644)
        subprocess.run(["dpkg-deb", "-Znone", "--build", tree, target], check=True, capture_output=True)
    data = target.read_bytes()
    return f"{control}Filename: ./{target.name}\nSize: {len(data)}\nSHA256: {hashlib.sha256(data).hexdigest()}\n"


def _drivers(folder):
    """Two branches under the same names, as NVIDIA's repository for Debian 12 has them."""
    yield _package(folder, f"linux-headers-{platform.release()}", "1")
    for version in ("580.178.04-1", "595.91.07-1"):
        branch = version[:3]
        pin = f"Package: nvidia-*\nPin: version {branch}*\nPin-Priority: 1000\n"
        yield _package(folder, f"nvidia-driver-pinning-{branch}", f"{branch}-1", {"/etc/apt/preferences.d/nvidia": pin})
        libraries = {f"/usr/lib/{path.name}": path.read_bytes() for path in _libraries()}
        yield _package(folder, "nvidia-driver-cuda", version, {"/usr/bin/nvidia-smi": SMI, **libraries})
        unit = {"/lib/systemd/system/nvidia-persistenced.service": _PERSISTENCE}
        yield _package(folder, "nvidia-persistenced", version, unit)
        for name in ("nvidia-kernel-dkms", "nvidia-kernel-open-dkms"):
            yield _package(folder, name, version, {"/usr/lib/nvidia.ko": f"{name} {version}\n"})


def _sign(folder, entries, gpg):
    index = "\n".join(entries).encode()
    (folder / "Packages").write_bytes(index)
    digest = f"{hashlib.sha256(index).hexdigest()} {len(index)} Packages"
    release = f"Origin: NVIDIA\nDate: Thu, 01 Jan 2026 00:00:00 UTC\nSHA256:\n {digest}\n"
    (folder / "InRelease").write_bytes(gpg("--clearsign", input=release.encode()))


def publish():
    drivers, toolkit = SHARED / "nvidia/repos/debian12/x86_64", SHARED / "nvidia/toolkit/stable/deb/amd64"
    if drivers.exists():
        return
    drivers.mkdir(parents=True)
    toolkit.mkdir(parents=True)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:

        def gpg(*arguments, **options):
            command = ["gpg", "--homedir", home, "--batch", "--passphrase", "", *arguments]
            return subprocess.run(command, check=True, capture_output=True, **options).stdout

        gpg("--quick-generate-key", "stand-in", "ed25519", "sign")
        # Debian 13's repository has its key only in this package.
        keyring = _package(drivers, "cuda-keyring", "1.1-1", {KEYRING: gpg("--export")})
        (SHARED / "nvidia/toolkit/gpgkey").write_bytes(gpg("--armor", "--export"))
        _sign(drivers, [keyring, *_drivers(drivers)], gpg)
        program = {"/usr/bin/nvidia-ctk": NVIDIA_CTK}
        _sign(toolkit, [_package(toolkit, "nvidia-container-toolkit", "1.20.1-1", program)], gpg)


if __name__ == "__main__":
    publish()
    plug(sys.argv[1], [T4, T4], console=True)
