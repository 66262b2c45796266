"""Bounds a node's logs. Ray rotates each file, but removes neither old sessions nor the files of dead workers."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Callable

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
    sessions = sorted(e.path for e in _entries(temp_dir) if e.name.startswith("session_") and not e.is_symlink())
    past = [path for path in sessions if path != live]
    for path in past[: -(KEPT_SESSIONS - 1)]:
        shutil.rmtree(path, ignore_errors=True)
    for path in past:
        for entry in _entries(path):
            if entry.name != "logs":
                shutil.rmtree(entry.path, ignore_errors=True)

    files = []
    for session in sessions:
        for folder, _, names in os.walk(os.path.join(session, "logs")):
            for name in names:
                with contextlib.suppress(OSError):
                    info = os.lstat(os.path.join(folder, name))
                    files.append((info.st_mtime, info.st_size, os.path.join(folder, name)))
    excess = sum(size for _, size, _ in files) - limit
    held = in_use() if excess > 0 else set()
    for _, size, path in sorted(files):
        if excess <= 0:
            break
        if path not in held:
            with contextlib.suppress(OSError):
                os.unlink(path)
                excess -= size
