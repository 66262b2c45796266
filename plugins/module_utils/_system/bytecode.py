"""Keeps the bytecode of our modules on a host. Each call brings their text, and compiling it takes half of the call."""

from __future__ import annotations

import contextlib
import marshal
import os
import sys
from collections.abc import Mapping
from importlib.util import source_hash
from pathlib import Path
from types import CodeType
from typing import Any, cast

from .._core.settings import LayoutSettings
from .changes import Changes
from .layout import Layout

# For each module: the hash of its text and of Python's release, and its code, which is marshalled once it is stored.
_stored: dict[str, tuple[bytes, bytes]] = {}
_new: dict[str, tuple[bytes, CodeType]] = {}


def _path(layout: Layout) -> Path:
    return layout.cache / f"calls.{sys.implementation.cache_tag}.bytecode"


def load(settings: Mapping[str, Any] | None) -> None:
    """Read what an earlier call has kept for the cluster, unless another user could have written it."""
    if not settings or not {"cluster_name", "service"} <= settings.keys():
        return
    path = _path(Layout(cast(LayoutSettings, settings)))
    with contextlib.suppress(OSError, EOFError, ValueError, TypeError), open(path, "rb") as file:
        info = os.fstat(file.fileno())
        if info.st_uid == os.geteuid() and not info.st_mode & 0o022:
            _stored.update(marshal.loads(file.read()))


def code(name: str, text: str) -> CodeType:
    digest = source_hash(text.encode())
    if name in _stored and _stored[name][0] == digest:
        return cast(CodeType, marshal.loads(_stored[name][1]))
    _new[name] = digest, compile(text, name, "exec", dont_inherit=True)
    return _new[name][1]


def keep(layout: Layout, changes: Changes) -> None:
    """For a call that holds the cluster's lock. One that has changed nothing else writes nothing here either."""
    if _new and changes.diff and not changes.check:
        added = {name: (digest, marshal.dumps(each)) for name, (digest, each) in _new.items()}
        with contextlib.suppress(OSError):
            Changes().write(_path(layout), marshal.dumps({**_stored, **added}), 0o600, show=False)
