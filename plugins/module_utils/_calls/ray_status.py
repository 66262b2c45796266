"""What the module ray_status does on a host."""

from __future__ import annotations

from .._core.settings import Settings
from .._diagnostics import status
from .._system.changes import Changes
from .dispatch import Data


def run(_: Changes, settings: Settings) -> Data:
    return status.look(settings)
