"""Keeps the latest working directories that were submitted, so that the next `submit` sends only what has changed.

It runs as Ray's user, beside the jobs' folders. Each is a zip file, ROOT/.rayfleet/code/ID.zip, named by its content.
"""

from __future__ import annotations

import base64
import contextlib
import http.client
import io
import json
import os
import shutil
import sys
import zipfile
import zlib
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

from .record import KEPT_CODE

KEPT = 4
MAX_BYTES = 100 * 2**20  # Ray's limit for an upload


class Change(NamedTuple):
    """How the directory `id` differs from `base`: by the files of an archive, and those that were `removed`."""

    id: str
    base: str | None
    removed: list[str]


class Destination(NamedTuple):
    """Where Ray's dashboard takes a package."""

    host: str
    port: int
    path: str
    headers: dict[str, str]


def _combine(base: Path, changed: bytes, removed: Collection[str]) -> bytes:
    packed = io.BytesIO(changed)
    with zipfile.ZipFile(base) as old, zipfile.ZipFile(packed, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as new:
        outdated = {*removed, *new.namelist()}
        for entry in (entry for entry in old.infolist() if entry.filename not in outdated):
            with old.open(entry) as source, new.open(entry.filename, "w", force_zip64=entry.file_size > 2**30) as copy:
                shutil.copyfileobj(source, copy)
            new.getinfo(entry.filename).external_attr = entry.external_attr
    return packed.getvalue()


def _keep(folder: Path, change: Change, package: bytes) -> None:
    """On a full disk nothing is kept, and the next `submit` sends all files."""
    draft = folder / f"{change.id}.{os.getpid()}"
    with contextlib.suppress(OSError):
        folder.parent.mkdir(0o700, parents=True, exist_ok=True)
        folder.mkdir(exist_ok=True)
        if change.base:
            (folder / f"{change.base}.zip").unlink(missing_ok=True)
        try:
            draft.write_bytes(package)
            draft.replace(folder / f"{change.id}.zip")
        finally:
            draft.unlink(missing_ok=True)
        for old in sorted(folder.iterdir(), key=os.path.getmtime)[:-KEPT]:
            old.unlink()


def upload(root: Path, archive: bytes, change: Change, to: Destination) -> bool:
    """Give Ray the whole directory. False if it cannot be made from the base, so that all files must be sent."""
    if change.base:
        try:
            archive = _combine(root / KEPT_CODE / f"{change.base}.zip", archive, change.removed)
        except (OSError, EOFError, zipfile.BadZipFile, zlib.error):
            return False
        if len(archive) > MAX_BYTES:
            return False
    with contextlib.closing(http.client.HTTPConnection(to.host, to.port, timeout=60)) as link:
        link.request("PUT", to.path, archive, to.headers)
        if (answer := link.getresponse()).status >= 300:
            cause = answer.read().decode(errors="replace").strip().rpartition("\n")[2]
            sys.exit(f"Ray answers {answer.status} to the working directory: {cause}")
    _keep(root / KEPT_CODE, change, archive)
    return True


def serve(_: str, root: str, options: dict[str, Any]) -> None:
    """Answer on standard output. The archive is in base64."""
    archive, change, to = base64.b64decode(options["archive"]), Change(*options["change"]), Destination(*options["to"])
    try:
        print(json.dumps(upload(Path(root).expanduser(), archive, change, to)))
    except (OSError, http.client.HTTPException) as error:
        sys.exit(f"The head's dashboard does not take the working directory ({error}).")
