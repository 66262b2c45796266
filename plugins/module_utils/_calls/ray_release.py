"""What the module ray_release does on a host."""

from __future__ import annotations

from .._core.settings import Settings
from .._system.changes import Changes
from .._system.layout import Layout


def run(_: Changes, settings: Settings) -> None:
    Layout(settings).end_lease()
