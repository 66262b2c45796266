"""Removes a node together with the features that were added to it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._code import place
from .._core.settings import ClusterSettings
from .._jupyter import process as jupyter
from .._node import owner, remove
from .._system.changes import Changes
from .._system.layout import Layout

_FEATURES = (("JupyterLab", jupyter.remove), ("code and mounted files", place.remove))


def remove_from_host(
    settings: ClusterSettings, changes: Changes, heads: Sequence[str] = (), expired: bool = False
) -> dict[str, Any]:
    """`heads` are the addresses of this cluster's head. A node that runs under another head is refused."""
    owner.require_member(Layout(settings), settings, heads)
    removed, remains = remove.remove(settings, changes, _FEATURES, expired)
    return {"removed": removed, "remains": [left._asdict() for left in remains]}
