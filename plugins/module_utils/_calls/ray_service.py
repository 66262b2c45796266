"""What the module ray_service does on a host."""

from __future__ import annotations

from collections.abc import Sequence

from .._node import service
from .._system.changes import Changes
from .dispatch import Data


def run(changes: Changes, settings: Data, state: str = "started", head_ports: Sequence[int] = ()) -> None:
    if state == "stopped":
        service.drain(settings, changes)
    else:
        service.start(settings, changes, list(head_ports))
