"""Deletes, walks and chowns folder trees, and never crosses a mount or follows a link. No other code deletes a tree.

The folders above a given path are taken as they are, so a home or a disk may be a mount or a link.
"""

from __future__ import annotations

import contextlib
import errno
import os
import re
import stat
import tempfile
from collections.abc import Collection, Iterator
from typing import NamedTuple

MOUNT, KEPT = "a mount", "kept"
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class Left(NamedTuple):
    """A path that was not removed. The reason is MOUNT, KEPT, or the system's error message."""

    path: str
    reason: str

    @property
    def failed(self) -> bool:
        return self.reason not in (MOUNT, KEPT)


class Outcome(NamedTuple):
    changed: bool
    left: list[Left]


class Entry(NamedTuple):
    """`name` in the open folder `parent` is the same file even if a folder on its path is replaced with a link."""

    path: str
    parent: int | None
    name: str
    info: os.stat_result


def real(path: str | os.PathLike[str]) -> str:
    """The path with the links above it resolved, as the kernel lists mounts."""
    parent, name = os.path.split(os.path.abspath(path))
    return os.path.join(os.path.realpath(parent), name)


def mount_table() -> list[tuple[str, str]]:
    """Each mount's path and type. A bind mount has its source's device, so `stat` misses it."""
    try:
        with open("/proc/self/mountinfo", "rb") as file:
            rows = [(line.split(b" ")[4], line.partition(b" - ")[2].split(b" ")[0]) for line in file]
    except OSError:
        return []
    escape = re.compile(rb"\\([0-7]{3})")
    return [
        (os.fsdecode(escape.sub(lambda code: bytes([int(code[1], 8)]), at)), os.fsdecode(kind)) for at, kind in rows
    ]


def mounts(kind: str = "") -> set[str]:
    """The mount points whose type starts with `kind`."""
    return {point for point, its in mount_table() if its.startswith(kind)}


def mounts_in(folder: str | os.PathLike[str]) -> list[str]:
    """The mount points below a folder, relative to it."""
    top = os.path.join(os.path.realpath(folder), "")
    return sorted(point[len(top) :] for point in mounts() if point.startswith(top) and point != top)


def is_mount(path: str | os.PathLike[str]) -> bool:
    return real(path) in mounts() or os.path.ismount(path)


@contextlib.contextmanager
def _opened(parent: int | None, name: str) -> Iterator[int]:
    folder = os.open(name, _FOLDER, dir_fd=parent)
    try:
        yield folder
    finally:
        os.close(folder)


class _Removal:
    def __init__(self, top: str, keep: Collection[str], check: bool) -> None:
        self.check, self.changed = check, False
        self.left: list[Left] = []
        stay = {**dict.fromkeys(mounts(), MOUNT), **dict.fromkeys(filter(os.path.lexists, keep), KEPT)}
        self.stay = {path: reason for path, reason in stay.items() if f"{path}/".startswith(f"{top}/")}

    def remove(self, parent: int | None, name: str, path: str) -> None:
        if path in self.stay:
            self.left.append(Left(path, self.stay[path]))
            return
        try:
            info = os.lstat(name, dir_fd=parent)
            leads_on = any(other.startswith(f"{path}/") for other in self.stay)
            if leads_on and not stat.S_ISDIR(info.st_mode):
                self.left.append(Left(path, KEPT))
            elif leads_on:
                self._empty(parent, name, path, info)
            elif self.check:
                self.changed = True
            elif stat.S_ISDIR(info.st_mode):
                self._remove_folder(parent, name, path, info)
            else:
                os.unlink(name, dir_fd=parent)
                self.changed = True
        except FileNotFoundError:
            pass
        except RecursionError:
            self.left.append(Left(path, "Too many levels of folders"))
        except OSError as error:
            mounted = error.errno == errno.EBUSY and is_mount(path)
            self.left.append(Left(path, MOUNT if mounted else error.strerror or str(error)))

    def _remove_folder(self, parent: int | None, name: str, path: str, info: os.stat_result) -> None:
        # The kernel answers "busy" for a mount before it says "not empty". So this finds the mounts that are not in
        # our list: one that is newer, and all where there is no /proc.
        try:
            os.rmdir(name, dir_fd=parent)
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise
            before = len(self.left)
            self._empty(parent, name, path, info)
            if len(self.left) > before:
                return
            os.rmdir(name, dir_fd=parent)
        self.changed = True

    def _empty(self, parent: int | None, name: str, path: str, info: os.stat_result) -> None:
        with _opened(parent, name) as folder:
            # Some package managers make their folders read-only.
            if not self.check and info.st_uid == os.geteuid() != 0 and not info.st_mode & stat.S_IWUSR:
                os.fchmod(folder, info.st_mode | stat.S_IWUSR)
            for child in sorted(os.listdir(folder)):
                self.remove(folder, child, f"{path}/{child}")


def remove(path: str | os.PathLike[str], keep: Collection[str | os.PathLike[str]] = (), check: bool = False) -> Outcome:
    """Delete a file, a link or a tree, except for mounts, the paths in `keep`, and the folders that lead to those.

    An error does not end the work: it is among what is `left`. With `check`, nothing is deleted.
    """
    given, top = os.path.abspath(path), real(path)
    removal = _Removal(top, [top + kept[len(given) :] for kept in _below(given, keep)], check)
    removal.remove(None, top, top)
    return Outcome(removal.changed, [Left(given + each.path[len(top) :], each.reason) for each in removal.left])


def _below(top: str, paths: Collection[str | os.PathLike[str]]) -> list[str]:
    return [path for path in map(os.path.abspath, paths) if f"{path}/".startswith(f"{top}/")]


def walk(path: str | os.PathLike[str]) -> Iterator[Entry]:
    """All that is in a folder and can be read, each folder after its content. Mounts in it are left out."""
    top, points = real(path), mounts()

    def below(parent: int | None, name: str, at: str) -> Iterator[Entry]:
        with contextlib.suppress(OSError), _opened(parent, name) as folder:
            for child in sorted(os.listdir(folder)):
                inner = f"{at}/{child}"
                with contextlib.suppress(OSError):
                    if inner in points or (not points and os.path.ismount(inner)):
                        continue
                    info = os.lstat(child, dir_fd=folder)
                    if stat.S_ISDIR(info.st_mode):
                        yield from below(folder, child, inner)
                    yield Entry(inner, folder, child, info)

    return below(None, top, top)


def chown(folder: str | os.PathLike[str], uid: int, gid: int) -> None:
    """Give away a folder with all that it holds except mounts, unless it has that owner already."""
    info = os.stat(folder)
    if (info.st_uid, info.st_gid) != (uid, gid):
        for file in walk(folder):
            with contextlib.suppress(FileNotFoundError):
                os.chown(file.name, uid, gid, dir_fd=file.parent, follow_symlinks=False)
        # The folder itself is last, so that work which is interrupted is done again.
        os.chown(folder, uid, gid)


@contextlib.contextmanager
def temporary(parent: str | os.PathLike[str] | None = None, prefix: str = "rayfleet-") -> Iterator[str]:
    """A private folder for as long as the block runs."""
    folder = tempfile.mkdtemp(prefix=prefix, dir=None if parent is None else os.fspath(parent))
    try:
        yield folder
    finally:
        remove(folder)
