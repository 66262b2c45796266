"""Unpacks one of ray_file_mounts. Its archive holds `tree/...` for a folder, or `file/NAME`.

A file is deleted only if we made it and nobody has changed it. Any other that is in the way is kept beside the new one.
"""

from __future__ import annotations

import io
import os
import shutil
import stat
import time
import zipfile
from collections.abc import Container
from pathlib import Path
from typing import IO, Any

from .._launcher import trees
from .._system.changes import Changes
from .._system.code_paths import stamp
from .._system.system import HostError
from . import owners
from .neighbours import Neighbours, is_within

_BLOCK = 2**20
_NOT_OURS = "it holds files that were edited or that rayfleet did not write"


def _is_same(path: Path, new: IO[bytes], mode: int) -> bool:
    if stat.S_ISLNK(mode) != path.is_symlink() or not (path.is_symlink() or path.is_file()):
        return False
    with io.BytesIO(os.fsencode(os.readlink(path))) if path.is_symlink() else open(path, "rb") as old:
        while (block := new.read(_BLOCK)) == old.read(_BLOCK):
            if not block:
                return True
    return False


def _write(path: Path, new: IO[bytes], mode: int, user: int | None, keep_as: Path | None) -> None:
    # The name is unique, since hosts may share this folder.
    draft = path.with_name(f".rayfleet-{os.urandom(8).hex()}")
    try:
        if stat.S_ISLNK(mode):
            os.symlink(new.read(), os.fsencode(draft))
        else:
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                shutil.copyfileobj(new, file, _BLOCK)
                os.fchmod(file.fileno(), mode & 0o777)
        # A file of root's stays root's.
        owners.set_owner(draft, path.lstat().st_uid if os.path.lexists(path) else user)
        if keep_as:
            path.rename(keep_as)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


class Mount:
    """One mount on the host. Its entry in `records` is updated at each step, so that it is accurate after a failure."""

    def __init__(
        self, name: str, records: dict[str, Any], user: int | None, changes: Changes, others: Neighbours
    ) -> None:
        self.name, self.others = name, others
        record = records.setdefault(name, {})
        # Where mounts overlap, a file belongs to the innermost one.
        self.inner = [other["files"] for key, other in records.items() if key.startswith(f"{name}/")]
        self.outer = [other["files"] for key, other in records.items() if name.startswith(f"{key}/")]
        self.record, self.user, self.changes = record, user, changes
        self.files: dict[str, dict[str, Any]] = record.setdefault("files", {})
        self.folders: list[str] = record.setdefault("folders", [])
        self.kept: list[str] = []

    def _is_untouched(self, path: Path) -> bool:
        return str(path) in self.files and stamp(path) == self.files[str(path)]["stamp"]

    def _folder(self, path: Path, mode: int, user: int | None) -> None:
        if os.path.lexists(path) and not path.is_dir() and not self.changes.check:
            raise HostError(f"ray_file_mounts needs the folder {path}, and that is a file here. Move it away.")
        if not path.is_dir() and self.changes.note(f"make {path}"):
            self.folders += owners.make_folder(path, mode, user)

    def _file(self, path: Path, archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> None:
        if any(str(path) in files for files in self.inner):
            return
        self.files.update({str(path): files.pop(str(path)) for files in self.outer if str(path) in files})
        mode, exists = entry.external_attr >> 16, os.path.lexists(path)
        source, known = [entry.CRC, entry.file_size, mode], self.files.get(str(path), {})
        if known.get("adopted") and known.get("source") == source and self._is_untouched(path):
            return
        if path.is_dir() and not path.is_symlink():
            raise HostError(f"ray_file_mounts has a file for {path}, and that is a folder here. Move it away.")
        with archive.open(entry) as new:
            is_same = _is_same(path, new, mode)
        if not is_same and self.changes.note(f"write {path}"):
            keep_as = None
            if exists and not (self._is_untouched(path) and self.files[str(path)]["written"]):
                keep_as = path.with_name(f"{path.name}.replaced-{time.time_ns() // 10**6}")
                self.kept.append(str(keep_as))
            with archive.open(entry) as new:
                _write(path, new, mode, self.user, keep_as)
        has_other_mode = is_same and not path.is_symlink() and (path.stat().st_mode ^ mode) & 0o777
        if has_other_mode and self.changes.note(f"set the mode of {path} to {mode & 0o777:o}"):
            path.chmod(mode & 0o777)
        # `made` means that we created the file, and `written` that its content is ours.
        known = known or {"made": not exists, "written": False}
        written = not is_same or (known["written"] and (known["made"] or self._is_untouched(path)))
        self.files[str(path)] = {"made": known["made"], "written": written, "stamp": stamp(path), "source": source}

    def _covered(self) -> list[str]:
        """The paths that we made and that have since become mount points or links."""
        points = trees.mounts()
        moved = [folder for folder in self.folders if os.path.islink(folder) or trees.real(folder) in points]
        return [*moved, *points.intersection(self.files)]

    def _remove_file(self, path: Path, other: str | None) -> str | None:
        """Return why the file stays, if it does. `other` is another cluster that uses it."""
        file = self.files[str(path)]
        if not os.path.lexists(path):
            return None
        if other:
            if file["made"]:
                self.others.files[str(path)] = file["stamp"]
            return f"the cluster {other} uses it"
        # A setup command may have put a folder in its place.
        if not (file["made"] and self._is_untouched(path) and (path.is_file() or path.is_symlink())):
            return _NOT_OURS
        if self.changes.note(f"remove {path}"):
            path.unlink()
        return None

    def remove(self, files: Container[Path] = (), folders: Container[Path] = ()) -> None:
        """Remove all but these files and folders. The reason why anything else stays is added to `changes.left`."""
        covered, reasons = self._covered(), set()
        for path in [path for path in map(Path, self.files) if path not in files]:
            if not any(is_within(str(path), top) for top in covered):
                other = self.others.user_of_file(str(path))
                with owners.acting_as(owners.of_folder(path.parent)):
                    reasons.add(self._remove_file(path, other))
            del self.files[str(path)]
        unwanted = [folder for folder in self.folders if Path(folder) not in folders]
        unwanted = [folder for folder in unwanted if not any(is_within(folder, top) for top in covered)]
        shared = {folder: other for folder in unwanted if (other := self.others.user_of_folder(folder))}
        self.others.folders += shared
        if not self.changes.check:
            owners.remove_folders([folder for folder in unwanted if folder not in shared])
            self.folders[:] = filter(os.path.isdir, self.folders)
            if self.name in self.folders and not covered and not any(reasons):
                reasons.add(f"the cluster {shared[self.name]} uses it" if self.name in shared else _NOT_OURS)
        self.changes.left += [trees.Left(self.name, reason) for reason in sorted(filter(None, reasons))]
        self.changes.left += [trees.Left(top, "it has become a mount or a link") for top in covered]

    def unpack(self, source: str, dest: Path, into_folder: bool) -> None:
        with zipfile.ZipFile(source) as archive:
            entries = {}
            for entry in archive.infolist():
                kind, _, name = entry.filename.partition("/")
                entries[dest / name if kind == "tree" or into_folder or dest.is_dir() else dest] = entry
            files = {path for path, entry in entries.items() if not entry.is_dir()}
            self.remove(files, {*entries, *(parent for path in entries for parent in path.parents)} - files)
            self._folder(next(iter(entries)).parent, 0o755, None)
            for path, entry in entries.items():
                if entry.is_dir():
                    self._folder(path, entry.external_attr >> 16 & 0o777, self.user)
                else:
                    with owners.acting_as(owners.of_folder(path.parent)):
                        self._file(path, archive, entry)
