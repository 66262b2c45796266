"""What the module ray_metrics does on a host."""

from __future__ import annotations

from .._core.settings import Settings
from .._monitoring import head
from .._system.changes import Changes
from .dispatch import Data


def run(_: Changes, settings: Settings, content: bool = False) -> Data:
    return head.look(settings, content)
