"""What saves a new worker time on its environment: wheels from other workers, and the head's bytecode of Ray."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import struct
import time
import zipfile
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from .._core.settings import EnvSettings
from .._core.versions import fingerprint
from .._env import env, wheel_relay
from .._env.locked_wheels import Wheel
from .._env.wheel_stream import Route
from .._launcher import trees
from .._system.changes import Changes
from .._system.layout import Layout
from .._system.records import Lock
from .._system.system import HostError
from . import artifacts, tree

Ask = Callable[[str, Mapping[str, Any]], bytes]
# The name of this artifact goes on with that of the environment.
_BYTECODE = "precompiled-"
_HASH_BYTES = 32
# Where the header of a .pyc file has the time of its source.
_TIME = slice(8, 12)


def _source_of(compiled: Path) -> Path:
    return compiled.parent.with_name(f"{compiled.name.partition('.')[0]}.py")


def _hash(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


def pack_bytecode(folder: Path, since: float, archive: Path) -> None:
    """Pack the .pyc files that were written `since` then. Each entry is the hash of the source, and then that file."""
    with zipfile.ZipFile(archive, "w") as packed:
        for compiled in folder.glob("lib/**/__pycache__/*.pyc"):
            if compiled.stat().st_mtime >= since and (source := _source_of(compiled)).exists():
                packed.writestr(str(compiled.relative_to(folder)), _hash(source) + compiled.read_bytes())


def unpack_bytecode(archive: Path, folder: Path) -> None:
    """Add the .pyc files whose sources are the same in `folder`."""
    with zipfile.ZipFile(archive) as packed:
        for name in packed.namelist():
            compiled, entry = folder / name, packed.read(name)
            source, code = _source_of(compiled), bytearray(entry[_HASH_BYTES:])
            if not compiled.exists() and source.exists() and _hash(source) == entry[:_HASH_BYTES]:
                code[_TIME] = struct.pack("<I", int(source.stat().st_mtime) & 0xFFFFFFFF)
                compiled.parent.mkdir(exist_ok=True)
                compiled.write_bytes(code)


def install_on_head(
    settings: EnvSettings, lock: Lock, changes: Changes, index_url: str | None, conda_channel: str | None
) -> dict[str, str]:
    """Build the lock's environment, and offer later workers the bytecode that a starting node needs."""
    layout = Layout(settings)
    # Stays empty unless an environment is built. conda's packages bring bytecode, which every worker has too.
    unpacked_at: list[float] = []

    def note_the_time(_: Path) -> bool:
        unpacked_at.append(time.time())
        return False

    python = env.install(settings, lock, changes, index_url, conda_channel, note_the_time)
    if unpacked_at and layout.read("join.json").get("pools"):
        folder = Path(python).parent.parent
        # A worker that gets none compiles its own.
        with contextlib.suppress(OSError), changes.lock(layout.software):
            store = artifacts.make_folder(layout)
            for old in store.glob(f"{_BYTECODE}*"):
                old.unlink()
            pack_bytecode(folder, unpacked_at[0], store / ".new")
            os.replace(store / ".new", store / f"{_BYTECODE}{folder.name}")
    return {"python": python}


def add_bytecode(source: artifacts.FromHead, folder: Path) -> bool:
    """Whether the head had any. It has none while it is still installing, nor for another platform's environment.

    If so, these packages have imported on the head, and Ray's start is about to check them on this worker.
    """
    with contextlib.suppress(HostError), trees.temporary(folder) as scratch:
        unpack_bytecode(Path(source.archive(f"{_BYTECODE}{folder.name}", Path(scratch))), folder)
        return True
    return False


def _route(ask: Ask, address: str, port: int, wheels: Sequence[Wheel]) -> Route:
    own = f"{address}:{port}"
    source = json.loads(ask("route", {"wheels": fingerprint(wheels), "own": own}))
    return {"own": own, "source": source, "clients": [], "open_seconds": tree.FRESH_SECONDS + 10}


def gather_wheels(
    settings: EnvSettings, lock: Lock, ask: Ask, key: str, listen: tuple[str, int], index_url: str | None
) -> None:
    """Get the wheels from the worker that the head names, or else from the index, and pass them on."""
    wheel_relay.gather(settings, lock, partial(_route, ask, *listen), key, Changes(), index_url)
