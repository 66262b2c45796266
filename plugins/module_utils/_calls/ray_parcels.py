"""The part of the module ray_join that keeps the user's code on a cloud's head."""

from __future__ import annotations

from typing import Any

from .._bootstrap import artifacts
from .._core.settings import Settings
from .._system.changes import Changes
from .._system.layout import Layout


def run(changes: Changes, settings: Settings, **offer: Any) -> None:
    artifacts.store(Layout(settings), changes=changes, **offer)
