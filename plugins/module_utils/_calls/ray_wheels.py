"""What the module ray_wheels does on a host."""

from __future__ import annotations

from .._env import wheels
from .._system.changes import Changes
from .dispatch import Data


def run(changes: Changes, settings: Data, archive: str) -> None:
    wheels.unpack(settings, archive, changes)
