"""One host: a disk (an overlay in memory), a network namespace, a cgroup, and systemd-nspawn."""

import base64
import os
import shutil
import signal
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path

from . import BRIDGE_ADDRESS, LAB_DIR, METADATA_ADDRESS, MIRROR_URL, LabError, access, call, cgroups, stock
from .network import Interface

NSPAWN = (
    "systemd-nspawn --boot --register=no --keep-unit --resolv-conf=off --timezone=off --console=passive"
    " --link-journal=no --settings=no --capability=CAP_NET_ADMIN --bind=/dev/fuse"
)
NSPAWN_ENV = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "SYSTEMD_NSPAWN_UNIFIED_HIERARCHY": "1"}
SHARED = LAB_DIR / "shared"
REBOOTED = 133
DISK_SIZE = "8G"
BOOT_TIMEOUT = 180
APT_MIRRORS = {"debian12": "apt", "debian13": "apt13"}


class Host:
    """Callers hold `lock` while they change a host; so does the thread that notices it rebooting by itself."""

    def __init__(self, name, number, image, layers, interface, public_address, files):
        self.name, self.number, self.image, self.layers = name, number, image, layers
        self.interfaces = [interface]
        self.public_address = public_address
        self.files = files
        self.folder = LAB_DIR / "hosts" / str(number)
        self.disk = self.folder / "disk"
        self.root = self.folder / "root"
        self.cgroup = Path(f"/sys/fs/cgroup/host{number}")
        self.namespace = f"host{number}"
        self.lock = threading.RLock()
        self.nspawn = None
        self.folder.mkdir(parents=True)
        self.host_key = access.new_key(self.folder / "key")

    @property
    def address(self):
        return str(self.interfaces[0].address.ip)

    @property
    def baked(self):
        return any((layer / "opt/ray").exists() for layer in self.layers)

    @property
    def in_cloud(self):
        return self.interfaces[0].bridge == "cloud0"

    def addresses(self):
        return [str(interface.address.ip) for interface in self.interfaces]

    def describe(self):
        fields = ("name", "address", "public_address", "image", "baked", "host_key")
        return {
            **{field: getattr(self, field) for field in fields},
            "state": "running" if self.nspawn else "stopped",
            "interfaces": [str(interface.address) for interface in self.interfaces],
            "pid": self.init_pid(),
        }

    def init_pid(self):
        for scope in ("payload/init.scope", "payload"):
            with suppress(OSError, ValueError):
                for pid in (self.cgroup / scope / "cgroup.procs").read_text().split():
                    status = Path(f"/proc/{pid}/status").read_text()
                    if status.split("NSpid:")[1].splitlines()[0].split()[-1] == "1":
                        return int(pid)
        return None

    def create_disk(self):
        self.disk.mkdir()
        self.root.mkdir()
        call("mount", "-t", "tmpfs", "-o", f"size={DISK_SIZE},mode=755", "disk", self.disk)
        for name in ("upper", "work"):
            (self.disk / name).mkdir()
        options = f"lowerdir={':'.join(map(str, self.layers))},upperdir={self.disk}/upper,workdir={self.disk}/work"
        call("mount", "-t", "overlay", "-o", options, "overlay", self.root)
        for path, content in {**self._own_files(), **self.files}.items():
            self._write(path, {"text": content} if isinstance(content, str) else content)

    def _own_files(self):
        metadata = f"{METADATA_ADDRESS} metadata.google.internal\n" if self.in_cloud else ""
        apt = APT_MIRRORS.get(self.image[: len("debian12")])
        return {
            "/etc/hostname": f"{self.name}\n",
            "/etc/hosts": stock.etc_hosts(self.name) + metadata,
            "/etc/pip.conf": f"[global]\nindex-url = {MIRROR_URL}/simple\ntrusted-host = {BRIDGE_ADDRESS}\n",
            "/etc/apt/sources.list": f"deb [trusted=yes] {MIRROR_URL}/{apt} ./\n" if apt else "",
            "/etc/ssh/ssh_host_ed25519_key": {"text": (self.folder / "key").read_text(), "mode": 0o600},
            "/etc/ssh/ssh_host_ed25519_key.pub": f"{self.host_key}\n",
        }

    def _write(self, path, content):
        # An absolute link in the image would otherwise lead to this machine's own files.
        target = (self.root / path.lstrip("/")).resolve()
        if not target.is_relative_to(self.root):
            raise LabError(f"{path} leads out of the disk of {self.name}; give the path without links")
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(base64.b64decode(content["base64"]) if "base64" in content else content["text"].encode())
        target.chmod(content.get("mode", 0o644))
        if "owner" in content:
            for owned in (target, target.parent):
                os.chown(owned, content["owner"], content["owner"])

    def resize_disk(self, size):
        call("mount", "-o", f"remount,size={size}", self.disk)

    def discard_disk(self):
        for mount in (self.root, self.disk):
            if os.path.ismount(mount):
                call("umount", "--lazy", mount)
            with suppress(FileNotFoundError):
                mount.rmdir()

    def start(self):
        if self.nspawn:
            return
        # A new namespace at each boot, so that firewall rules and sockets do not outlive the host.
        call("ip", "netns", "add", self.namespace)
        for interface in self.interfaces:
            interface.plug(self.namespace)
        self.cgroup.mkdir()
        names = [f"--machine={self.namespace}", f"--hostname={self.name}"]
        places = [f"--directory={self.root}", f"--network-namespace-path=/run/netns/{self.namespace}"]
        SHARED.mkdir(exist_ok=True)
        SHARED.chmod(0o1777)
        places.append(f"--bind={SHARED}:/shared")
        with (self.folder / "nspawn.log").open("w") as log:
            self.nspawn = subprocess.Popen(
                cgroups.entering(self.cgroup, *NSPAWN.split(), *names, *places),
                env=NSPAWN_ENV,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        threading.Thread(target=self._watch, args=[self.nspawn], daemon=True).start()
        self._await_ssh()
        stock.use_long_process_ids(self.init_pid())

    def _watch(self, nspawn):
        status = nspawn.wait()
        with self.lock:
            if self.nspawn is nspawn:
                self._release()
                if status == REBOOTED:
                    self.start()

    def _await_ssh(self):
        deadline = time.monotonic() + BOOT_TIMEOUT
        while not self._accepts_logins():
            if self.nspawn.poll() is not None or time.monotonic() > deadline:
                raise LabError(f"{self.name} did not boot:\n{(self.folder / 'nspawn.log').read_text()}")
            time.sleep(0.05)

    def _accepts_logins(self):
        pid = self.init_pid()
        with suppress(OSError):
            listening = pid and ":0016 00000000:0000 0A" in Path(f"/proc/{pid}/net/tcp").read_text()
            return listening and not os.path.exists(f"/proc/{pid}/root/run/nologin")
        return False

    def stop(self):
        """Shut down cleanly."""
        if self.nspawn:
            self.nspawn.terminate()
            self.nspawn.wait()
            self._release()

    def power_off(self):
        """Cut the link first, so that no peer gets a FIN or a RST."""
        if self.nspawn:
            self.set_link(False)
            self.kill()

    def kill(self):
        if self.nspawn:
            while self.nspawn.poll() is None:
                if pid := self.init_pid():
                    with suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)
                time.sleep(0.02)
            self._release()

    def _release(self):
        for interface in self.interfaces:
            interface.unplug()
        call("ip", "netns", "delete", self.namespace)
        cgroups.remove(self.cgroup)
        self.nspawn = None

    def set_link(self, up):
        if not self.nspawn:
            raise LabError(f"{self.name} is stopped; start it first")
        for interface in self.interfaces:
            interface.set_link(up)

    def add_interface(self, address):
        interface = Interface(self.number, len(self.interfaces), address, "lab1")
        if self.nspawn:
            interface.plug(self.namespace)
        self.interfaces.append(interface)

    def destroy(self):
        self.power_off()
        self.discard_disk()
        shutil.rmtree(self.folder)
