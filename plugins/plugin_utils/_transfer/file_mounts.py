"""The controller's side of ray_file_mounts: which files, their hash, and one archive for all hosts."""

from __future__ import annotations

import fcntl
import hashlib
import os
import shutil
import stat
import zipfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ansible.utils.display import Display

from ...module_utils._core.settings import CodeSettings
from ...module_utils._core.values import InputError, listed, refuse
from .selection import Scope, Selection


class Source(NamedTuple):
    path: str
    excludes: tuple[str, ...]
    filters: tuple[str, ...]

    def entries(self) -> Iterator[tuple[str, Path, int]]:
        """The name in the archive, the file and its mode. Links stay links, but for the source itself."""
        given = Path(self.path).expanduser()
        root = given.resolve()
        if not root.is_dir():
            yield f"file/{given.name}", root, root.stat().st_mode
            return
        for name in ("", *Selection(root, self.excludes, self.filters).names(Scope())):
            yield f"tree/{name}", root / name, (root / name).lstat().st_mode

    def missing(self) -> list[str]:
        """What no pattern leaves out and the nodes will still lack, each with the reason."""
        root = Path(self.path).expanduser().resolve()
        selection = Selection(root, self.excludes, self.filters)
        links = [name for name in selection.names(Scope()) if (root / name).is_symlink()] if root.is_dir() else []
        targets = {name: os.readlink(root / name) for name in links}
        return selection.skipped + [
            f"{name} (sent as a link to {target}, without what is there)"
            for name, target in targets.items()
            if os.path.isabs(target) or not Path(os.path.realpath(root / name)).is_relative_to(root)
        ]


def sources(settings: CodeSettings) -> dict[str, Source]:
    """By `dest`."""
    found = {}
    for dest, given in settings["file_mounts"].items():
        path = Path(os.path.expanduser(given))
        if not (path.is_dir() or path.is_file()):
            fix = f"Give a file or a folder of the controller; there is none at {path.absolute()}"
            raise refuse(f"ray_file_mounts[{dest!r}]", given, fix)
        found[dest] = Source(given, tuple(settings["file_mounts_exclude"]), tuple(settings["file_mounts_filter"]))
    return found


@cache
def _hash(source: Source) -> str:
    total = hashlib.sha256()
    try:
        for name, path, mode in source.entries():
            total.update(f"{name}\0{mode:o}\0".encode())
            if stat.S_ISLNK(mode):
                total.update(hashlib.sha256(os.fsencode(os.readlink(path))).digest())
            elif stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    total.update(hashlib.file_digest(file, "sha256").digest())
    except (OSError, UnicodeError) as error:
        fix = "Fix that, or leave it out with ray_file_mounts_exclude"
        raise InputError(f"ray_file_mounts cannot read {source.path}: {error}. {fix}.") from None
    return total.hexdigest()


def scan(settings: CodeSettings) -> list[dict[str, str]]:
    """The `id` follows from names, modes and contents, so it is the same on every controller."""
    return [{"dest": dest, "id": _hash(source)} for dest, source in sources(settings).items()]


def pack(source: Source, target: Path) -> str:
    """Of the hosts' tasks, which run side by side, the first packs and the others wait for it."""
    with open(target.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not target.exists():
            draft = target.with_suffix(".new")
            draft.touch(0o600)
            with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                for name, path, mode in source.entries():
                    _add(archive, name, path, mode)
            draft.replace(target)
            if missing := source.missing():
                Display().warning(
                    f"ray_file_mounts does not copy all of {source.path}: {listed(missing, 10)}. "
                    "Give a linked folder a mount of its own if the nodes need its files."
                )
    return str(target)


def _add(archive: zipfile.ZipFile, name: str, path: Path, mode: int) -> None:
    if stat.S_ISREG(mode):
        with open(path, "rb") as file, archive.open(name, "w", force_zip64=True) as packed:
            shutil.copyfileobj(file, packed, 2**20)
    else:
        archive.writestr(name, os.fsencode(os.readlink(path)) if stat.S_ISLNK(mode) else b"")
    archive.getinfo(name).external_attr = mode << 16
