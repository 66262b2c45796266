"""What the module ray_node does on a host."""

from __future__ import annotations

from typing import Any

from .._core import values
from .._core.settings import Settings
from .._node import node, service
from .._system.changes import Changes
from .dispatch import Data


def run(
    changes: Changes,
    settings: Settings,
    address: str,
    cluster: Data,
    token: str,
    env_vars: Any = None,
    python: str | None = None,
    start: bool = False,
    remover: Data | None = None,
    index_url: str | None = None,
) -> Data:
    variables = values.variables("env_vars", env_vars)
    need = node.configure(settings, address, cluster, token, variables, changes, python, remover, index_url)
    if need and start:
        service.start(settings, changes, cluster["head_ports"], together=True)
    return {"need": "" if start else need}
