"""Bounds a node's logs. Ray rotates each file, but removes neither old sessions nor the files of dead workers."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Callable

from . import trees

KEPT_SESSIONS = 3


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError:
        return []


def prune(temp_dir: str, limit: int, in_use: Callable[[], set[str]]) -> None:
    """Keep the logs of the latest sessions, and of those the newest `limit` bytes. Open files stay."""
    temp_dir = os.path.realpath(temp_dir)
    live = os.path.realpath(os.path.join(temp_dir, "session_latest"))
    # A session's name starts with its date.
    named = [e.path for e in _entries(temp_dir) if e.name.startswith("session_") and not e.is_symlink()]
    sessions = sorted(path for path in named if not trees.is_mount(path))
    past = [path for path in sessions if path != live]
    for path in past[: -(KEPT_SESSIONS - 1)]:
        trees.remove(path)
    for path in past:
        for entry in _entries(path):
            if entry.name != "logs" and entry.is_dir(follow_symlinks=False):
                trees.remove(entry.path)

    folders = [os.path.join(session, "logs") for session in sessions]
    found = [file for folder in folders if not trees.is_mount(folder) for file in trees.walk(folder)]
    files = [(file.info.st_mtime, file.info.st_size, file.path) for file in found if stat.S_ISREG(file.info.st_mode)]
    excess = sum(size for _, size, _ in files) - limit
    held = in_use() if excess > 0 else set()
    for _, size, path in sorted(files):
        if excess <= 0:
            break
        if path not in held:
            with contextlib.suppress(OSError):
                os.unlink(path)
                excess -= size


def unlink_job_folders(temp_dir: str) -> None:
    """A job that was killed leaves a link to its folder where Ray had unpacked its code.

    With Redis, Ray goes on in the same session, and cannot unpack that code again over a link.
    """
    for entry in _entries(os.path.join(temp_dir, "session_latest/runtime_resources/working_dir_files")):
        if entry.is_symlink():
            with contextlib.suppress(OSError):
                os.unlink(entry.path)
