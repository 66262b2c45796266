"""Keeps the head's copy of what a job's tasks wrote on one worker."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from .._launcher import trees
from .on_worker import File, Piece, read

_BATCH_BYTES, _BATCH_FILES = 8 * 2**20, 1000
# The head's Ray and the other jobs need some of the disk.
_RESERVE_BYTES = 2**30
# By default a kubelet evicts pods once less than a tenth of its disk is free.
_RESERVE_OF_A_POD = 0.15
_NO_ROOM = "the head's disk has no room for them"

# Runs a function on the worker, with these arguments, and returns its result.
Call = Callable[..., Any]


class Left(NamedTuple):
    """The files that had to stay on the worker."""

    names: Sequence[str]
    why: str

    def __str__(self) -> str:
        named = ", ".join(self.names[:5]) + f" and {len(self.names) - 5} more" * (len(self.names) > 5)
        return f"{named} could not be copied to the head ({self.why})."


def room(folder: Path) -> float:
    disk = shutil.disk_usage(folder)
    in_a_pod = "KUBERNETES_SERVICE_HOST" in os.environ
    return disk.free - (disk.total * _RESERVE_OF_A_POD if in_a_pod else min(_RESERVE_BYTES, disk.total // 10))


def _batches(files: Sequence[File], dropped: set[str]) -> Iterator[list[Piece]]:
    batch: list[Piece] = []
    size = 0
    for file in files:
        for start in range(0, file.size or 1, _BATCH_BYTES):
            if file.name in dropped:
                break
            batch.append(Piece(file, start, min(_BATCH_BYTES, file.size - start)))
            size += batch[-1].size
            if size >= _BATCH_BYTES or len(batch) == _BATCH_FILES:
                yield batch
                batch, size = [], 0
    yield from filter(None, [batch])


class Mirror:
    """`scratch` is a folder on the same disk as `dest`. A good copy goes only when a better one has arrived."""

    def __init__(self, dest: Path, scratch: Path) -> None:
        self._dest, self._scratch = dest, scratch
        # By name. An earlier attempt at the job may have put other files in `dest`.
        self._copied: dict[str, File] = {}
        self._listed: set[File] = set()

    def _put(self, draft: Path, file: File) -> None:
        os.utime(draft, ns=(file.mtime_ns, file.mtime_ns), follow_symlinks=False)
        (self._dest / file.name).parent.mkdir(parents=True, exist_ok=True)
        draft.replace(self._dest / file.name)
        self._copied[file.name] = file

    def _drop(self, names: Iterable[str]) -> None:
        for name in list(names):
            if self._copied.pop(name, None):
                with contextlib.suppress(OSError):
                    (self._dest / name).unlink()
                    for parent in Path(name).parents:
                        (self._dest / parent).rmdir()

    def _growth(self, file: File) -> int:
        return file.size - self._copied[file.name].size if file.name in self._copied else file.size

    def _transfer(self, call: Call, files: Sequence[File], draft: Path, at_work: bool, spared: float) -> bool:
        """Whether all have arrived. At work, a file that has grown may grow on, and any other must stay as it is."""
        dropped: set[str] = set()
        for batch in _batches([file for file in files if not file.link], dropped):
            # Other workers' files arrive at the same time.
            if room(self._scratch) - spared < sum(piece.size for piece in batch):
                raise OSError(errno.ENOSPC, _NO_ROOM)
            unchanged = {piece.file.name for piece in batch if at_work and self._growth(piece.file) <= 0}
            for (file, start, size), data in zip(batch, call(read, batch, unchanged)):
                if data is None or file.name in dropped or (at_work and len(data) < size):
                    dropped.add(file.name)
                    draft.unlink(missing_ok=True)
                    continue
                with draft.open("ab" if start else "wb") as out:
                    out.write(data)
                if start + size == file.size:
                    draft.chmod(file.mode & 0o777 | 0o600)
                    self._put(draft, file)
        for file in (file for file in files if file.link):
            draft.symlink_to(file.link)
            self._put(draft, file)
        return not dropped

    def _due(self, files: Sequence[File], at_work: bool) -> list[File]:
        """At work, a file that has just shrunk is most likely being written anew."""
        before, self._listed = self._listed, set(files)
        due = (file for file in files if not file.is_at(self._dest / file.name))
        due = (file for file in due if not at_work or self._growth(file) >= 0 or file in before)
        return sorted(due, key=lambda file: file.size)

    def update(self, call: Call, files: Sequence[File], at_work: bool = False, spared: float = 0) -> Left | None:
        """Make the head's copy like the worker's `files`, and leave `spared` bytes of its room.

        The smallest go first, so that a data set that a task has downloaded does not crowd out the results. What the
        worker has deleted goes last, unless it is in the way.
        """
        names = {file.name for file in files}
        deleted, folders = self._copied.keys() - names, {str(up) for name in names for up in Path(name).parents}
        self._drop(name for name in deleted if name in folders or not names.isdisjoint(map(str, Path(name).parents)))
        freeable = sum(self._copied[name].size for name in deleted if name in self._copied)
        free, why, fitting, left = room(self._scratch) - spared + freeable, _NO_ROOM, [], []
        for file in self._due(files, at_work):
            if file.readable and file.size <= free:
                free -= file.size
                fitting.append(file)
            else:
                left.append(file)
                why = why if file.readable else "Ray's user cannot read them"
        if fitting and free < freeable:
            self._drop(deleted)
        try:
            with trees.temporary(self._scratch, ".from-worker-") as drafts:
                have_arrived = self._transfer(call, fitting, Path(drafts, "file"), at_work, spared)
            if not at_work or (have_arrived and not left):
                self._drop(deleted)
        except OSError as error:
            left += [file for file in fitting if not file.is_at(self._dest / file.name)]
            why = error.strerror or str(error)
        return Left([file.name for file in left], why) if left else None
