"""Searches a host's disk for given secrets."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Collection, Iterator, Mapping

from .._launcher import trees

_IN_MEMORY = ("/proc", "/sys", "/dev", "/run")
# A disk that is mounted in one of these is not captured. A plain folder there is.
_FOR_OTHER_DISKS = ("/mnt/", "/media/")
_LOCAL = ("ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "vfat")
_CHUNK = 2**24


def other_mounts() -> set[str]:
    """Where something other than a disk of this host is mounted."""
    return {path for path, kind in trees.mount_table() if kind not in _LOCAL} - {"/"}


def not_captured() -> set[str]:
    """What is in memory, or on another machine or disk."""
    disks = (path for path, _ in trees.mount_table() if f"{path}/".startswith(_FOR_OTHER_DISKS))
    return {*_IN_MEMORY, *other_mounts(), *disks}


def _written(root: str, since: float, skipped: Collection[str]) -> Iterator[str]:
    for folder, below, names in os.walk(root):
        below[:] = [name for name in below if os.path.join(folder, name) not in skipped]
        for path in (os.path.join(folder, name) for name in names):
            with contextlib.suppress(OSError):
                info = os.lstat(path)
                if stat.S_ISREG(info.st_mode) and info.st_ctime >= since and path not in skipped:
                    yield path


def _first_in(path: str, secrets: Collection[bytes]) -> bytes | None:
    overlap, before = max(map(len, secrets)), b""
    with contextlib.suppress(OSError), open(path, "rb") as file:
        while chunk := file.read(_CHUNK):
            data = before + chunk
            for secret in secrets:
                if secret in data:
                    return secret
            before = data[-overlap:]
    return None


def search(secrets: Mapping[str, str], since: float, skipped: Collection[str], root: str = "/") -> dict[str, str]:
    """The files written since that time that hold a secret, each with the secret's name."""
    if not secrets:
        return {}
    names = {secret.encode(): name for secret, name in secrets.items()}
    files = _written(root, since, {*skipped, *not_captured()})
    return {path: names[secret] for path in files if (secret := _first_in(path, names))}
