"""What the module ray_eviction does on a host."""

from __future__ import annotations

from .._core.settings import Settings
from .._node import eviction
from .._system.changes import Changes
from .._system.layout import Layout


def run(changes: Changes, settings: Settings) -> None:
    layout = Layout(settings)
    if settings["eviction_watch"] is False:
        eviction.remove(layout, changes)
        return
    with changes.lock(layout.software):
        eviction.install(settings, changes)
