"""The hosts' root file systems, and the layer that adds an installed Ray to one."""

import os

from . import USER, cache, call, layers

# Image name: Debian release, and whether it has cloud-init.
IMAGES = {
    "debian12": ("bookworm", False),
    "debian11": ("bullseye", False),
    "debian12-cloud": ("bookworm", True),
    "debian11-cloud": ("bullseye", True),
    "debian13": ("trixie", False),
}
ON_REQUEST = ("debian13",)
BAKED_IMAGES = ("debian12", "debian12-cloud")
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
PACKAGES = (
    "systemd,systemd-sysv,dbus,libpam-systemd,openssh-server,python3,python3-venv,"
    "sudo,iproute2,procps,ca-certificates,rsync,curl"
)

CUSTOMIZE = f"""
useradd --create-home --shell /bin/bash {USER}
echo '{USER} ALL=(ALL) NOPASSWD: ALL' > /etc/sudoers.d/{USER}
chmod 440 /etc/sudoers.d/{USER}
systemctl mask console-getty.service apt-daily.timer apt-daily-upgrade.timer e2scrub_all.timer fstrim.timer
rm -f /etc/ssh/ssh_host_* /var/lib/dbus/machine-id
"""

CLOUD_CONFIG = """\
datasource_list: [ NoCloud ]
network: {config: disabled}
locale: false
users: []
# The lab writes the host name, the host key and the apt source before the first boot.
preserve_hostname: true
ssh_deletekeys: false
ssh_genkeytypes: [ed25519]
apt: {preserve_sources_list: true}
"""

BAKE = f"""{layers.MOUNT}\
chroot root python3 -m venv /opt/ray
chroot root /opt/ray/bin/pip install --no-index --no-cache-dir --find-links /mnt "$3"
"""


def debian_mirror():
    return os.environ.get("RAYFLEET_LAB_DEBIAN_MIRROR", "http://deb.debian.org/debian")


def image(name):
    suite, cloud_init = IMAGES[name]
    packages = PACKAGES + (",cloud-init" if cloud_init else "")

    def build(folder):
        # mmdebstrap mounts /dev, /proc and /sys in the tree; in its own namespace no failure leaves them behind.
        options = ["--mode=root", "--variant=minbase", f"--include={packages}", f"--keyring={KEYRING}"]
        call("unshare", "--mount", "mmdebstrap", *options, suite, folder, debian_mirror())
        call("chroot", folder, "sh", "-ec", CUSTOMIZE)
        for path in ("etc/machine-id", "etc/resolv.conf"):
            (folder / path).unlink(missing_ok=True)
            (folder / path).touch()
        if cloud_init:
            (folder / "etc/cloud/cloud.cfg.d/99-lab.cfg").write_text(CLOUD_CONFIG)

    return cache.entry(name, [suite, packages, CUSTOMIZE, cloud_init and CLOUD_CONFIG], build)


def baked_layer(debian12, wheels, ray):
    """An overlay layer that holds only /opt/ray."""

    def build(folder):
        layers.build(folder, [debian12], wheels, BAKE, ray, kept=["opt"])

    return cache.entry("baked", [debian12.name, ray, BAKE], build)
