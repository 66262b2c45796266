"""Copies what a job's tasks wrote on a worker, in Ray's copy of the code, to the job's folder on the head.

`written`, `read` and `keep` run on the worker, as tasks whose working directory is that copy.
"""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
import stat
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from .._launcher import trees
from .record import entries, is_readable, may_be_result

# In the job's folder. It has a folder for each worker, so that no file replaces another.
FOLDER = "from-workers"
_BATCH_BYTES, _BATCH_FILES = 8 * 2**20, 1000
# The head's Ray and the other jobs need some of the disk.
_RESERVE_BYTES = 2**30
# By default a kubelet evicts pods once less than a tenth of its disk is free.
_RESERVE_OF_A_POD = 0.15
_NO_ROOM = "the head's disk has no room for them"

# By name, the size and checksum of each file of the job's code.
Code = Mapping[str, tuple[int, int]]
# Runs a function on the worker, with these arguments, and returns its result.
Call = Callable[..., Any]


class File(NamedTuple):
    name: str
    size: int
    mtime_ns: int
    mode: int
    # The target, if it is a link.
    link: str
    readable: bool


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


def written(code: Code) -> list[File]:
    top, found = Path.cwd(), []
    for name, info in entries(top, trees.mounts()):
        path, (size, checksum) = top / name, code.get(name, (-1, 0))
        with contextlib.suppress(FileNotFoundError):
            link, readable = os.readlink(path) if stat.S_ISLNK(info.st_mode) else "", is_readable(path, info)
            is_code = readable and stat.S_ISREG(info.st_mode) and size == info.st_size and checksum == _checksum(path)
            if may_be_result(path, info) and not is_code and os.path.lexists(path):
                found.append(File(name, info.st_size, info.st_mtime_ns, info.st_mode, link, readable))
    return found


def read(pieces: Sequence[Piece]) -> list[bytes | None]:
    """None for a file that has been deleted since it was listed."""

    def one(piece: Piece) -> bytes | None:
        with contextlib.suppress(FileNotFoundError), open(piece.file.name, "rb") as file:
            file.seek(piece.start)
            return file.read(piece.size)
        return None

    return [one(piece) for piece in pieces]


def keep(names: Sequence[str]) -> str:
    """Give these files a second name beside Ray's copies, which Ray does not delete. Say where they are."""
    kept = Path.cwd().parent.with_name("rayfleet-kept") / Path.cwd().name
    for name in names:
        with contextlib.suppress(OSError):
            (kept / name).parent.mkdir(parents=True, exist_ok=True)
            (kept / name).unlink(missing_ok=True)
            os.link(name, kept / name, follow_symlinks=False)
    if all(os.path.lexists(kept / name) for name in names):
        return f"Look for them in {kept} on that worker."
    return f"Those that could be kept are in {kept} on that worker, and Ray deletes the others when the job has ended."


def _has(dest: Path, file: File) -> bool:
    with contextlib.suppress(OSError):
        info = os.lstat(dest / file.name)
        return [info.st_size, info.st_mtime_ns] == [file.size, file.mtime_ns]
    return False


def _batches(files: Sequence[File]) -> Iterator[list[Piece]]:
    batch: list[Piece] = []
    size = 0
    for file in files:
        for start in range(0, file.size or 1, _BATCH_BYTES):
            batch.append(Piece(file, start, min(_BATCH_BYTES, file.size - start)))
            size += batch[-1].size
            if size >= _BATCH_BYTES or len(batch) == _BATCH_FILES:
                yield batch
                batch, size = [], 0
    yield from filter(None, [batch])


def _put(draft: Path, dest: Path, file: File) -> None:
    os.utime(draft, ns=(file.mtime_ns, file.mtime_ns), follow_symlinks=False)
    (dest / file.name).parent.mkdir(parents=True, exist_ok=True)
    draft.replace(dest / file.name)


def _room(folder: Path) -> float:
    disk = shutil.disk_usage(folder)
    in_a_pod = "KUBERNETES_SERVICE_HOST" in os.environ
    return disk.free - (disk.total * _RESERVE_OF_A_POD if in_a_pod else min(_RESERVE_BYTES, disk.total // 10))


def _transfer(call: Call, files: Sequence[File], dest: Path, draft: Path) -> None:
    for batch in _batches([file for file in files if not file.link]):
        # Other workers' files arrive at the same time.
        if _room(draft.parent) < sum(piece.size for piece in batch):
            raise OSError(errno.ENOSPC, _NO_ROOM)
        for (file, start, size), data in zip(batch, call(read, batch)):
            if data is None or (start and not draft.exists()):
                draft.unlink(missing_ok=True)
                continue
            with draft.open("ab" if start else "wb") as out:
                out.write(data)
            if start + size == file.size:
                draft.chmod(file.mode & 0o777 | 0o600)
                _put(draft, dest, file)
    for file in (file for file in files if file.link):
        draft.symlink_to(file.link)
        _put(draft, dest, file)


def copy(call: Call, files: Sequence[File], dest: Path, scratch: Path) -> str:
    """Copy those of a worker's `files` that `dest` lacks, and say which had to stay, if any.

    The smallest go first, so that a data set that a task has downloaded does not crowd out the results.
    """
    room, why, fitting, left = _room(scratch), _NO_ROOM, [], []
    for file in sorted((file for file in files if not _has(dest, file)), key=lambda file: file.size):
        if file.readable and file.size <= room:
            room -= file.size
            fitting.append(file)
        else:
            left.append(file)
            why = why if file.readable else "Ray's user cannot read them"
    try:
        with trees.temporary(scratch, ".from-worker-") as drafts:
            _transfer(call, fitting, dest, Path(drafts, "file"))
    except OSError as error:
        left, why = left + [file for file in fitting if not _has(dest, file)], error.strerror or str(error)
    if not left:
        return ""
    names = [file.name for file in left]
    named = ", ".join(names[:5]) + f" and {len(names) - 5} more" * (len(names) > 5)
    return f"{named} could not be copied to the head ({why}). {call(keep, names)}"
