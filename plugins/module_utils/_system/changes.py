"""Writes and removes a host's files, and records each change for check mode and --diff."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import json
import os
import stat
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar

from .._launcher import trees
from .._launcher.config import FORMAT
from .system import HostError


def to_json(content: Mapping[str, Any]) -> str:
    return json.dumps({"format": FORMAT, **content}, indent=2, sort_keys=True) + "\n"


def _is_at(descriptor: int, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except FileNotFoundError:
        return False


class Changes:
    # The folders that this process has locked.
    _locked: ClassVar[set[Path]] = set()

    def __init__(self, check: bool = False) -> None:
        self.check = check
        self.diff: list[dict[str, str]] = []
        self.left: list[trees.Left] = []

    def note(self, what: str) -> bool:
        """Record a change other than to a file's text. Return whether to make it, which is false in check mode."""
        self.diff.append({"prepared": what + "\n"})
        return not self.check

    def folder(self, path: Path, mode: int = 0o755) -> None:
        """Make a folder and its parents, whatever the umask. A private folder must belong to this user."""
        if not path.exists():
            if self.check:
                return
            self.folder(path.parent, mode)
            # `parents` is needed since another cluster's `down` removes a parent that it finds empty.
            path.mkdir(mode, parents=True, exist_ok=True)
            path.chmod(mode)
        if mode == 0o700 and path.stat().st_uid != os.geteuid() and not path.stat().st_mode & stat.S_ISVTX:
            raise HostError(f"{path} belongs to another user. Remove it, or choose another ray_state_dir.")

    def write(
        self, path: Path, text: str | bytes, mode: int = 0o644, owner: int | None = None, show: bool = True
    ) -> bool:
        """Replace a file atomically, and return whether it changed. Without `show`, its text stays out of the diff."""
        data = text.encode() if isinstance(text, str) else text
        try:
            before, info = path.read_bytes(), path.stat()
            if before == data and stat.S_IMODE(info.st_mode) == mode and owner in (None, info.st_uid):
                return False
        except FileNotFoundError:
            before = b""
        if show and before != data:
            old = before.decode(errors="replace")
            self.diff.append(
                {"before_header": str(path), "after_header": str(path), "before": old, "after": data.decode()}
            )
        else:
            self.note(f"write {path}")
        if not self.check:
            self.folder(path.parent)
            draft = path.with_name(f".{path.name}.new")
            draft.unlink(missing_ok=True)
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                file.write(data)
                file.flush()
                os.fchmod(file.fileno(), mode)
                if owner is not None:
                    os.fchown(file.fileno(), owner, -1)
                os.fsync(file.fileno())
            draft.replace(path)
        return True

    def write_private(self, folder: Path, files: Mapping[str, str], owner: int | None = None) -> None:
        """Write files, by name, that only their owner can read and no diff shows. An empty text removes its file."""
        for name, text in files.items():
            if text:
                self.write(folder / name, text, 0o600, owner, show=False)
            else:
                self.remove(folder / name)

    def remove(self, path: Path, keep: Collection[Path] = ()) -> bool:
        """Delete a file or a tree. The mounts in it and the paths in `keep` stay, and are added to `left`."""
        if not os.path.lexists(path):
            return False
        changed, left = trees.remove(path, keep, self.check)
        if changed:
            self.note(f"remove {path}")
        for failure in (each for each in left if each.failed):
            raise OSError(f"Cannot remove {failure.path}: {failure.reason}")
        self.left += left
        return changed

    def remove_if_empty(self, *paths: Path) -> None:
        for path in () if self.check else paths:
            with contextlib.suppress(OSError):
                path.rmdir()

    @contextlib.contextmanager
    def lock(self, folder: Path, mode: int = 0o755, if_full: bool = False) -> Iterator[None]:
        """Hold the folder's lock, after waiting for any other run, such as one whose controller was interrupted.

        With `if_full`, go on without the lock if the disk has no room for its file. No other run can hold it then.
        """
        if self.check or folder in self._locked:
            yield
            return
        while True:
            self.folder(folder, mode)
            try:
                descriptor = os.open(folder / ".lock", os.O_WRONLY | os.O_CREAT, 0o600)
            except OSError as error:
                if not if_full or error.errno not in (errno.ENOSPC, errno.EDQUOT):
                    raise
                break
            with open(descriptor, "w") as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                # `down` deletes the lock file while it holds it, so a run that waited must lock the new file.
                if not _is_at(file.fileno(), folder / ".lock"):
                    continue
                self._locked.add(folder)
                try:
                    yield
                finally:
                    self._locked.remove(folder)
                return
        yield
