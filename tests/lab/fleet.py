"""All the hosts of a lab. The public methods are the operations of `lab.api`."""

import itertools
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from ipaddress import IPv4Address, IPv4Interface

from . import LAB_DIR, USER, LabError, access, call, images, network, stock
from .host import Host

FIRST_STATIC = IPv4Address("10.77.0.10")
USER_ID = 1000


def in_parallel(function, items):
    with ThreadPoolExecutor(max(len(items), 1)) as pool:
        return list(pool.map(function, items))


def parse_address(kind, text):
    try:
        return kind(text)
    except ValueError as error:
        raise LabError(f"{text!r} is not an IPv4 address: {error}") from None


class Fleet:
    def __init__(self, folders, baked, quiet_logins):
        self._folders, self._baked = folders, baked
        self._login_files = {} if quiet_logins else stock.LOGIN_FILES
        self._hosts, self._captured = {}, {}
        self._numbers = itertools.count()
        self._lock = threading.Lock()
        self._public_key = access.create_home()
        self._publish()

    def _publish(self):
        access.publish([host for host in self._hosts.values() if not host.in_cloud])

    def _find(self, name):
        with self._lock:
            if name not in self._hosts:
                raise LabError(f"no host is named {name!r}; there are {', '.join(self._hosts) or 'none'}")
            return self._hosts[name]

    @contextmanager
    def _changing(self, name):
        host = self._find(name)
        with host.lock:
            if not host.folder.exists():
                raise LabError(f"{name} has just been removed")
            yield host

    def _each(self, names, *steps):
        def change(name):
            with self._changing(name) as host:
                for step in steps:
                    step(host)

        for name in names:
            self._find(name)
        in_parallel(change, list(dict.fromkeys(names)))

    def _layers(self, image, baked):
        if image in self._captured:
            return self._captured[image]
        if image not in images.IMAGES:
            raise LabError(f"no image is named {image!r}; there are {', '.join(images.IMAGES)}")
        if image not in self._folders:
            raise LabError(f"{image} is built only on request; start the lab with --with {image}")
        if baked and image not in images.BAKED_IMAGES:
            raise LabError(f"{image} cannot be baked, since /opt/ray is for the Python of Debian 12")
        if baked is None:
            baked = self._baked and image in images.BAKED_IMAGES
        layers = ["baked-torch", "baked", image] if baked else [image]
        return [self._folders[layer] for layer in layers if layer in self._folders]

    def _interface(self, number, cloud_address, public_address):
        taken = {address for host in self._hosts.values() for address in (host.address, host.public_address)}
        if public_address and (not cloud_address or parse_address(IPv4Address, public_address) not in network.PUBLIC):
            raise LabError(f"public address {public_address} must be in {network.PUBLIC}, and needs a cloud address")
        if not cloud_address:
            free = next(FIRST_STATIC + step for step in itertools.count() if str(FIRST_STATIC + step) not in taken)
            return network.Interface(number, 0, IPv4Interface((free, network.STATIC.prefixlen)), "lab0")
        address = parse_address(IPv4Interface, cloud_address)
        if address.ip in network.STATIC:
            raise LabError(f"{cloud_address} is in the lab's own network {network.STATIC}; pick another subnet")
        for wanted in filter(None, (str(address.ip), public_address)):
            if wanted in taken:
                raise LabError(f"another host has the address {wanted}")
        return network.Interface(number, 0, address, "cloud0")

    def _register(self, name, image="debian12", baked=None, cloud_address=None, public_address=None, files=None):
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", name):
            raise LabError(f"{name!r} is not a host name; use up to 64 letters, digits, dots, dashes and underscores")
        layers = self._layers(image, baked)
        files = {**self._login_files, **(files or {})}
        if not cloud_address:
            key = {"text": f"{self._public_key}\n", "mode": 0o600, "owner": USER_ID}
            files[f"/home/{USER}/.ssh/authorized_keys"] = key
        with self._lock:
            if name in self._hosts:
                raise LabError(f"there is already a host named {name}")
            number = next(self._numbers)
            interface = self._interface(number, cloud_address, public_address)
            self._hosts[name] = Host(name, number, image, layers, interface, public_address, files)
            if public_address:
                network.map_public(public_address, interface.address.ip)
            self._publish()

    def _unregister(self, host):
        with self._lock:
            if host.public_address:
                network.unmap_public(host.public_address)
            del self._hosts[host.name]
            self._publish()

    def add_all(self, images_by_name, layer=None, files=None):
        """`layer` goes just above each image. `files` is given all the hosts, and returns more files for each."""
        for name, image in images_by_name.items():
            self._register(name, image)
        for name, more in files(self.hosts()).items() if layer else ():
            self._hosts[name].layers.insert(-1, self._folders[layer])
            self._hosts[name].files.update(more)
        self._each(list(images_by_name), Host.create_disk, Host.start)

    def add(self, name, **settings):
        self._register(name, **settings)
        with self._changing(name) as host:
            try:
                host.create_disk()
                host.start()
            except Exception:
                host.destroy()
                self._unregister(host)
                raise
            return host.describe()

    def hosts(self):
        with self._lock:
            return {name: host.describe() for name, host in self._hosts.items()}

    def remove(self, names):
        self._each(names, Host.destroy, self._unregister)

    def start(self, names):
        self._each(names, Host.start)

    def stop(self, names):
        self._each(names, Host.stop)

    def power_off(self, names):
        self._each(names, Host.power_off)

    def reboot(self, names):
        self._each(names, Host.stop, Host.start)

    def crash(self, names):
        self._each(names, Host.power_off, Host.start)

    def reset(self, names):
        # The link stays up while the host dies, so that the controller's shared SSH connections close.
        self._each(names, Host.kill, Host.discard_disk, Host.create_disk, Host.start)

    def capture(self, name):
        with self._changing(name) as host:
            image = f"{host.image}+{next(self._numbers)}"
            (LAB_DIR / "captured").mkdir(exist_ok=True)
            call("cp", "--archive", host.disk / "upper", LAB_DIR / "captured" / image)
            self._captured[image] = [LAB_DIR / "captured" / image, *host.layers]
            return image

    def link(self, name, up):
        with self._changing(name) as host:
            host.set_link(up)

    def nic(self, name, address):
        with self._changing(name) as host:
            host.add_interface(parse_address(IPv4Interface, address))
        with self._lock:
            self._publish()

    def disk(self, name, size):
        if not re.fullmatch(r"\d+[kKmMgG]?", size):
            raise LabError(f"{size!r} is not a disk size; give one such as 200M")
        with self._changing(name) as host:
            host.resize_disk(size)
