"""Keeps a copy, in the head's volume, of what jobs write in a folder of the container.

A volume over that folder would hide the image's files, and a container may mount no overlay.
"""

from __future__ import annotations

import contextlib
import errno
import glob
import math
import os
import shutil
import stat
import sys
import time
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from .._jobs import record as records
from .._jobs import store
from .._launcher import trees

# The jobs' folders need room in the volume, and a kubelet evicts pods when 15% of its disk is left.
_RESERVE_OF_THE_VOLUME, _RESERVE_OF_THE_NODE = 0.25, 0.2
# A file's time may lag behind the clock.
_LAG_SECONDS = 2
# A file that is open and has not changed for this long is taken as it is.
_WRITE_SECONDS = 30
_BEING_WRITTEN = errno.EAGAIN, "It is being written anew"

Files = dict[str, os.stat_result]


class Allowance(NamedTuple):
    """The `size` that the files may take of the pod's ephemeral storage, beyond which a kubelet evicts the pod.

    With `counts_copy`, the volume is part of that storage.
    """

    size: float = math.inf
    counts_copy: bool = False


def _is_open(path: Path) -> bool:
    for descriptor in glob.iglob("/proc/[0-9]*/fd/*"):
        with contextlib.suppress(OSError):
            if os.readlink(descriptor) == str(path):
                return True
    return False


def _oldest_first(files: Files) -> list[str]:
    return sorted(files, key=lambda name: files[name].st_mtime_ns)


def _copy(origin: Path, dest: Path, info: os.stat_result, draft: Path, reserve: float) -> None:
    """`dest` is replaced only by a whole copy."""
    if Path(os.path.realpath(dest.parent)) != dest.parent:
        raise OSError(errno.ELOOP, "A folder above it is a link")
    disk = shutil.disk_usage(draft.parent)
    if disk.free - info.st_size < disk.total * reserve:
        raise OSError(errno.ENOSPC, "There is too little room")
    try:
        draft.unlink(missing_ok=True)
        shutil.copyfile(origin, draft, follow_symlinks=False)
        after = os.lstat(origin)
        if records.stamp(after) != records.stamp(info) and after.st_size <= info.st_size and os.path.lexists(dest):
            raise OSError(*_BEING_WRITTEN)
        if stat.S_ISREG(info.st_mode):
            with draft.open("rb") as file:
                os.fsync(file.fileno())
            draft.chmod(stat.S_IMODE(info.st_mode))
        os.utime(draft, ns=(info.st_atime_ns, info.st_mtime_ns), follow_symlinks=False)
        dest.parent.mkdir(parents=True, exist_ok=True)
        draft.replace(dest)
    finally:
        draft.unlink(missing_ok=True)


class Mirror:
    """`kept` is the copy of `source`, in the volume `root`. The paths in `skip` are left alone. All paths are real."""

    def __init__(
        self, root: Path, source: Path, kept: Path, label: str, skip: Sequence[str], allowance: Allowance
    ) -> None:
        self._allowance = allowance
        self._root, self._source, self._kept, self._label, self._skip = root, source, kept, label, skip
        self._draft = f".rayfleet-{label}.draft"
        # A folder in a volume of the user's needs no copy.
        self.is_needed = not any(map(source.is_relative_to, skip))
        self.since = time.time() - _LAG_SECONDS
        # The stamps of the files that the image and the setup have made, and of those that `kept` has.
        self._given: dict[str, list[int]] = {}
        self._copied: dict[str, list[int]] = {}

    def _written(self) -> Files:
        found = store.written_in(self._source, self._root, self.since, self._skip) if self.is_needed else ()
        return {name: info for name, info in found if records.is_content(info)}

    def _prune(self, name: str) -> None:
        with contextlib.suppress(OSError):
            for parent in list(Path(name).parents)[:-1]:
                (self._kept / parent).rmdir()

    @cached_property
    def _aside(self) -> Path:
        """It is fetched and cleared as a job's folder."""
        names = store.numbered(f"earlier-{self._label}")
        name = next(name for name in names if not os.path.lexists(self._root / name))
        (self._root / name).mkdir()
        records.load(self._root, name).save(self._root)
        return self._root / name

    def _put_back(self, name: str, info: os.stat_result, taken: Sequence[str]) -> bool:
        dest = self._source / name
        with contextlib.suppress(OSError):
            if os.path.lexists(dest):
                return records.stamp(os.lstat(dest)) == records.stamp(info)
            if not any(map(dest.is_relative_to, taken)):
                draft = next(filter(os.path.isdir, dest.parents)) / self._draft
                _copy(self._kept / name, dest, info, draft, _RESERVE_OF_THE_NODE)
                return True
        return False

    def begin(self, restores: bool) -> None:
        """Once the setup has run. A file that is not put back, as where the image has one, is set aside."""
        earlier = {name: info for name, info in records.entries(self._kept, set()) if records.is_content(info)}
        taken = [*self._skip, *(str(self._source / point) for point in trees.mounts_in(self._source))]
        # These very files may be why the last head was evicted.
        room = self._allowance.size
        for name in reversed(_oldest_first(earlier)):
            if restores and earlier[name].st_size <= room and self._put_back(name, earlier[name], taken):
                room -= earlier[name].st_size
                self._copied[name] = records.stamp(earlier[name])
                self.since = min(self.since, earlier[name].st_mtime - _LAG_SECONDS)
            else:
                (self._aside / name).parent.mkdir(parents=True, exist_ok=True)
                (self._kept / name).rename(self._aside / name)
                self._prune(name)
        if left := len(earlier) - len(self._copied):
            print(f"rayfleet: {left} earlier files of {self._source} are in {self._aside}.", file=sys.stderr)
        # An emptyDir has nothing of the image's, and may have what a job wrote just before the container ended.
        found = {} if self._source.name and trees.is_mount(self._source) else self._written()
        self._given = {name: records.stamp(info) for name, info in found.items() if name not in self._copied}

    def given(self) -> list[str]:
        """The files that are newer than `since`, and that no job has written."""
        unchanged = (name for name, info in self._written().items() if self._given.get(name) == records.stamp(info))
        return [str(self._source / name) for name in unchanged]

    def _is_half_written(self, name: str, info: os.stat_result) -> bool:
        has_shrunk = name in self._copied and info.st_size < self._copied[name][0]
        return has_shrunk and time.time() - info.st_mtime < _WRITE_SECONDS and _is_open(self._source / name)

    def _copy_changed(self, files: Files) -> dict[str, OSError]:
        """In the order in which they were written, so that a checkpoint's last file does not arrive before the rest."""
        failed, draft = {}, self._root / records.PRIVATE / f"{self._kept.name}{self._draft}"
        for name in _oldest_first(files):
            if self._copied.get(name) != records.stamp(files[name]):
                try:
                    if self._is_half_written(name, files[name]):
                        raise OSError(*_BEING_WRITTEN)
                    _copy(self._source / name, self._kept / name, files[name], draft, _RESERVE_OF_THE_VOLUME)
                    self._copied[name] = records.stamp(files[name])
                except OSError as error:
                    failed[name] = error
        return failed

    def save(self) -> list[str]:
        """Return a line for each file that cannot be kept."""
        files = {name: info for name, info in self._written().items() if self._given.get(name) != records.stamp(info)}
        size = sum(info.st_size for info in files.values())
        is_too_much = self._allowance.counts_copy and 2 * size > self._allowance.size
        files = {} if is_too_much else files
        # An old checkpoint goes only after the new one has arrived, unless it is in that one's way.
        self._copy_changed(files)
        for name in self._copied.keys() - files.keys():
            del self._copied[name]
            (self._kept / name).unlink(missing_ok=True)
            self._prune(name)
        if is_too_much:
            return [f"{self._source} has no copy, which would bring the pod near its limit of ephemeral storage."]
        failed = self._copy_changed(files).items()
        return [
            f"{self._source / name} has no current copy in the head's volume. {error.strerror or error}."
            for name, error in failed
            if os.path.lexists(self._source / name)
        ]
