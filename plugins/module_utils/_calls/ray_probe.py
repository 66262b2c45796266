"""What the module ray_probe does on a host."""

from __future__ import annotations

from typing import Any

from .._core import values
from .._core.settings import Settings
from .._node import probe
from .._system.changes import Changes
from .dispatch import Data


def run(
    changes: Changes,
    settings: Settings,
    for_node: bool = False,
    ssh: Data | None = None,
    peer: bool = False,
    env_vars: Any = None,
    index_url: str | None = None,
) -> Data:
    variables = values.variables("env_vars", env_vars)
    return probe.look(
        settings,
        for_node=for_node,
        ssh=ssh or {},
        peer=peer,
        variables=variables,
        check=changes.check,
        index_url=index_url,
    )
