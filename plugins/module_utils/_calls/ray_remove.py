"""What the module ray_remove does on a host."""

from __future__ import annotations

from collections.abc import Sequence

from .._code import place
from .._core.settings import Settings
from .._jupyter import process as jupyter
from .._node import owner, remove
from .._system.changes import Changes
from .._system.layout import Layout
from .dispatch import Data

_FEATURES = (("JupyterLab", jupyter.remove), ("code and mounted files", place.remove))


def run(changes: Changes, settings: Settings, expired: bool = False, heads: Sequence[str] = ()) -> Data:
    owner.require_member(Layout(settings), settings, heads)
    removed, remains = remove.remove(settings, changes, _FEATURES, expired)
    return {"removed": removed, "remains": [left._asdict() for left in remains]}
