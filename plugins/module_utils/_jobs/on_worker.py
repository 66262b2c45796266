"""What the collector runs on a worker, in the job's working directory there."""

from __future__ import annotations

import contextlib
import importlib
import json
import os
import stat
import tempfile
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from .._launcher import trees
from . import home_files
from .record import entries, is_readable, may_be_result

# The class of the collector's actors, and so part of their processes' title.
READER = "RayfleetFileReader"
# The titles of those processes of Ray that run none of the users' tasks or actors.
_NOT_WORK = (f"ray::{READER}", "ray::IDLE", "ray::DashboardAgent", "ray::RuntimeEnvAgent")
# The launcher gives the node's config folder in this variable.
_NODE = "RAYFLEET_NODE"

# By name, the size and checksum of each file of the job's code.
Code = Mapping[str, tuple[int, int]]


class Scope(NamedTuple):
    """In Ray's copy of the `code`, all else is the job's. In any other folder, what is written `since` then is."""

    code: Code | None = None
    since: float = 0


class File(NamedTuple):
    name: str
    size: int
    mtime_ns: int
    mode: int
    # The target, if it is a link.
    link: str
    readable: bool

    def is_at(self, path: Path | str) -> bool:
        with contextlib.suppress(OSError):
            info = os.lstat(path)
            return (info.st_size, info.st_mtime_ns) == (self.size, self.mtime_ns)
        return False


class Piece(NamedTuple):
    file: File
    start: int
    size: int


def _checksum(path: Path) -> int:
    value = 0
    with open(path, "rb") as file:
        while data := file.read(2**20):
            value = zlib.crc32(data, value)
    return value


def code_in(top: Path) -> Code:
    found = entries(top, trees.mounts())
    return {name: (info.st_size, _checksum(top / name)) for name, info in found if stat.S_ISREG(info.st_mode)}


def _besides(code: Code) -> Iterator[tuple[str, os.stat_result]]:
    top = Path.cwd()
    for name, info in entries(top, trees.mounts()):
        path, (size, checksum) = top / name, code.get(name, (-1, 0))
        with contextlib.suppress(FileNotFoundError):
            is_alike = stat.S_ISREG(info.st_mode) and size == info.st_size and is_readable(path, info)
            if may_be_result(path, info) and not (is_alike and checksum == _checksum(path)):
                yield name, info


def _raylet_started() -> float:
    """Ray brings its own psutil."""
    return float(importlib.import_module("psutil").Process().parent().create_time())


def _mounted() -> set[tuple[int, ...]]:
    with contextlib.suppress(KeyError, OSError, ValueError):
        return set(map(tuple, json.loads(Path(os.environ[_NODE], home_files.MOUNTED).read_bytes())["stamps"]))
    return set()


def _new(since: float) -> Iterator[tuple[str, os.stat_result]]:
    """A new worker runs its setup commands before Ray starts. A mounted file may be renewed at any time."""
    top, mounted = Path.cwd(), _mounted()
    skip = [tempfile.gettempdir(), *home_files.OF_THE_SYSTEM * (top == Path("/"))]
    for name, info in home_files.written_since(top, max(since, _raylet_started()), skip):
        if (info.st_size, info.st_mtime_ns) not in mounted:
            yield name, info


def written(scope: Scope) -> list[File]:
    candidates = _new(scope.since) if scope.code is None else _besides(scope.code)
    found = []
    for name, info in candidates:
        with contextlib.suppress(FileNotFoundError):
            link = os.readlink(name) if stat.S_ISLNK(info.st_mode) else ""
            readable = is_readable(Path(name), info)
            if os.path.lexists(name):
                found.append(File(name, info.st_size, info.st_mtime_ns, info.st_mode, link, readable))
    return found


def is_at_work() -> bool:
    """Whether this node runs a task or an actor. Ray itself cannot say, since the caller keeps the node busy."""
    psutil = importlib.import_module("psutil")

    def works(process: Any) -> bool:
        """A child that a task has left behind keeps that task's title."""
        with contextlib.suppress(psutil.Error):
            title = " ".join(process.cmdline())
            return not title.startswith(_NOT_WORK) and (
                title.startswith("ray::") or any(map(works, process.children()))
            )
        return False

    return any(map(works, psutil.Process().parent().children()))


def read(pieces: Sequence[Piece], unchanged: Collection[str]) -> list[bytes | None]:
    """None for a file that has been deleted since it was listed, or that should be `unchanged` and is not."""

    def one(piece: Piece) -> bytes | None:
        with contextlib.suppress(FileNotFoundError), open(piece.file.name, "rb") as file:
            file.seek(piece.start)
            data = file.read(piece.size)
            if piece.file.name not in unchanged or piece.file.is_at(piece.file.name):
                return data
        return None

    return [one(piece) for piece in pieces]


def keep(names: Sequence[str], scope: Scope) -> str:
    """Give these files a second name beside Ray's copies, which Ray does not delete. Say where they are."""
    if scope.code is None:
        return f"Look for them in {Path.cwd()} on that worker."
    kept = Path.cwd().parent.with_name("rayfleet-kept") / Path.cwd().name
    for name in names:
        with contextlib.suppress(OSError):
            (kept / name).parent.mkdir(parents=True, exist_ok=True)
            (kept / name).unlink(missing_ok=True)
            os.link(name, kept / name, follow_symlinks=False)
    if all(os.path.lexists(kept / name) for name in names):
        return f"Look for them in {kept} on that worker."
    return f"Those that could be kept are in {kept} on that worker, and Ray deletes the others when the job has ended."
