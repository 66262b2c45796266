"""Packs a folder of the controller for a host."""

from __future__ import annotations

import fnmatch
import os
import subprocess
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path

_LEFT_OUT = {".git", ".venv", "venv", "__pycache__"}


def _walk(folder: Path) -> list[str]:
    names = []
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if name not in _LEFT_OUT]
        names += [os.path.relpath(os.path.join(parent, name), folder) for name in files]
    return names


def _not_ignored(folder: Path) -> list[str]:
    try:
        command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
        listing = subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return []
    names = []
    for name in filter(None, os.fsdecode(listing).split("\0")):
        # A submodule is listed as one entry.
        nested = (folder / name).is_dir() and not (folder / name).is_symlink() and name != "./"
        names += [os.path.join(name, inner) for inner in job_files(folder / name)] if nested else [name]
    return [name for name in names if name != "./"]


def _excluded(name: str, pattern: str) -> bool:
    """As in a .gitignore: a pattern with a slash is anchored, and any other matches at every depth."""
    parts, pattern = name.split("/"), pattern.rstrip("/")
    if "/" not in pattern.removeprefix("**/"):
        return any(fnmatch.fnmatch(part, pattern.removeprefix("**/")) for part in parts)
    return any(fnmatch.fnmatch("/".join(parts[: end + 1]), pattern.lstrip("/")) for end in range(len(parts)))


def job_files(folder: Path, excludes: Sequence[str] = ()) -> list[str]:
    """A working directory without what git ignores, virtual environments and `excludes`."""
    return sorted(
        name
        for name in _not_ignored(folder) or _walk(folder)
        if (folder / name).is_file() and not any(_excluded(name, pattern) for pattern in (*_LEFT_OUT, *excludes))
    )


def pack(folder: Path, names: Iterable[str], archive: str, compress: bool) -> None:
    method = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
    with zipfile.ZipFile(archive, "w", method, compresslevel=1, strict_timestamps=False) as file:
        for name in names:
            file.write(folder / name, name)
