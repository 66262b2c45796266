"""What the module ray_join does on a host."""

from __future__ import annotations

from .._bootstrap import publish
from .._core.settings import Settings
from .._system.changes import Changes
from .dispatch import Data


def run(changes: Changes, settings: Settings, offer: Data, key: str, known: Data) -> Data:
    return publish.publish(settings, offer, key, known, changes)
