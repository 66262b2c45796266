"""What the module ray_remove does on a host."""

from __future__ import annotations

from .._code import place
from .._host import remove
from .._host.changes import Changes
from .._jupyter import process as jupyter
from .dispatch import Data

_FEATURES = (("JupyterLab", jupyter.remove), ("code and mounted files", place.remove))


def run(changes: Changes, settings: Data, expired: bool = False) -> Data:
    removed, remains = remove.remove(settings, changes, _FEATURES, expired)
    return {"removed": removed, "remains": [left._asdict() for left in remains]}
