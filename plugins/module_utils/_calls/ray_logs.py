"""What the module ray_logs does on a host."""

from __future__ import annotations

from .._core.settings import Settings
from .._diagnostics import logs
from .._system.changes import Changes
from .._system.layout import Layout
from .dispatch import Data


def run(_: Changes, settings: Settings, position: int | None = None) -> Data:
    if position is None or not settings["logs_follow"]:
        return logs.gather(Layout(settings), settings["logs_size"])
    return logs.follow(Layout(settings), settings["logs_follow"], position)
