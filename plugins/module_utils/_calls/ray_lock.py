"""What the module ray_lock does on a host."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._env import container_image, lock
from .._system.changes import Changes
from .dispatch import Data


def run(changes: Changes, settings: Data, hosts: Sequence[Data], login: Any = None, **sources: str | None) -> Data:
    if settings["container_image"]:
        return {"lock": container_image.resolve(settings, hosts, changes, sources.get("index_url"), login)}
    return {"lock": lock.resolve(settings, hosts, changes, **sources)}
