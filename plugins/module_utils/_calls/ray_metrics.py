"""What the module ray_metrics does on a host."""

from __future__ import annotations

from .._monitoring import head
from .._system.changes import Changes
from .dispatch import Data


def run(_: Changes, settings: Data, content: bool = False) -> Data:
    return head.look(settings, content)
