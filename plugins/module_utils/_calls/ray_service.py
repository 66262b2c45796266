"""What the module ray_service does on a host."""

from __future__ import annotations

from collections.abc import Sequence

from .._core.settings import Settings
from .._node import service
from .._system.changes import Changes


def run(changes: Changes, settings: Settings, state: str = "started", head_ports: Sequence[int] = ()) -> None:
    if state == "stopped":
        service.drain(settings, changes)
    else:
        service.start(settings, changes, list(head_ports))
