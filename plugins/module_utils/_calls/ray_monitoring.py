"""What the module ray_monitoring does on a host."""

from __future__ import annotations

from .._core.settings import Settings
from .._monitoring import files
from .._system.changes import Changes
from .dispatch import Data


def run(changes: Changes, settings: Settings, head: Data | None = None, on_head: bool = False) -> Data:
    if head:
        return files.write(settings, head, on_head, changes)
    files.remove(settings, changes)
    return {}
