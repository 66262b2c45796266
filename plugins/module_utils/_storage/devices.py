"""Block devices: what a cloud says of them, and what is on them.

A cloud's `disks.py` has one function, `find(root) -> Found`. `root` is / except in tests.
"""

from __future__ import annotations

import errno
import os
from pathlib import Path
from typing import NamedTuple

from .._system.system import HostError, run

_EDGE = 2**20


class Found(NamedTuple):
    """`data` is by the place in `data_disks`, from 0. `local` has the size's own disks, in a fixed order."""

    data: dict[int, Path]
    local: list[Path]


def attribute(path: Path) -> str:
    """The text of a file in /sys, or nothing if it is absent."""
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def size(device: Path) -> int:
    with open(device, "rb", buffering=0) as disk:
        return disk.seek(0, os.SEEK_END)


def signatures(device: Path) -> list[tuple[str, str]]:
    """The type and label of every file system, partition table, and member of a volume that the disk itself shows."""
    command = ["wipefs", "--no-act", "--noheadings", "--output=TYPE,LABEL", device]
    lines = run(command, f"Cannot read {device}", timeout=60).stdout.splitlines()
    return [(kind, label.strip()) for kind, _, label in (line.partition(" ") for line in lines)]


def is_in_use(device: Path) -> bool:
    """Whether the kernel knows partitions of the disk, or something holds it: a mount, swap, RAID or a mapping."""
    number = device.stat().st_rdev
    if any(Path(f"/sys/dev/block/{os.major(number)}:{os.minor(number)}").glob("*/partition")):
        return True
    try:
        os.close(os.open(device, os.O_RDONLY | os.O_EXCL))
    except OSError as error:
        if error.errno != errno.EBUSY:
            raise HostError(f"Cannot open {device}: {error.strerror}") from None
        return True
    return False


def is_zeroed(device: Path) -> bool:
    """Whether both ends are as on a new disk. Some data has no signature, such as that of plain dm-crypt."""
    with open(device, "rb") as disk:
        start = disk.read(_EDGE)
        disk.seek(-_EDGE, os.SEEK_END)
        return start == disk.read(_EDGE) == bytes(_EDGE)
