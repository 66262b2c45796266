"""What the module ray_wheels does on a host."""

from __future__ import annotations

from .._core.settings import Settings
from .._env import wheels
from .._system.changes import Changes


def run(changes: Changes, settings: Settings, archive: str) -> None:
    wheels.unpack(settings, archive, changes)
