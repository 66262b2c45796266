"""Folders that are built once, named by the hash of their recipe, and never seen half-built."""

import fcntl
import hashlib
import json
import os
import shutil
import sys
import time
from contextlib import contextmanager
from pathlib import Path

KEEP_UNUSED_SECONDS = 30 * 24 * 3600


def root():
    return Path(os.environ.get("RAYFLEET_LAB_CACHE", "/var/cache/rayfleet-lab")).resolve()


@contextmanager
def locked(path, waiting_for):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            print(f"lab: waiting for {waiting_for}", file=sys.stderr)
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


def entry(name, recipe, build):
    """The folder for this recipe; `build(folder)` fills it if it is new."""
    digest = hashlib.sha256(json.dumps(recipe, sort_keys=True).encode()).hexdigest()[:12]
    folder = root() / f"{name}-{digest}"
    if not folder.exists():
        with locked(root() / f"{name}.lock", f"another build of {name}"):
            if not folder.exists():
                _build(name, folder, build)
    folder.touch()
    return folder


def _build(name, folder, build):
    print(f"lab: building {folder}", file=sys.stderr)
    # Builders mount only in mount namespaces of their own, so these are plain trees.
    partial = root() / f"{name}.partial"
    shutil.rmtree(partial, ignore_errors=True)
    for old in root().glob(f"{name}-{'[0-9a-f]' * 12}"):
        if time.time() - old.stat().st_mtime > KEEP_UNUSED_SECONDS:
            old.rename(partial)
            shutil.rmtree(partial)
    partial.mkdir()
    build(partial)
    partial.rename(folder)
