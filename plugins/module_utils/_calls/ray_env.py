"""What the module ray_env does on a host."""

from __future__ import annotations

from typing import Any

from .._env import container_image, env, existing_env
from .._system.changes import Changes
from .dispatch import Data


def run(
    changes: Changes, settings: Data, lock: Data, ray_version: str, login: Any = None, **sources: str | None
) -> Data:
    if settings["container_image"]:
        return {"python": container_image.install(settings, lock, changes, sources.get("index_url"), login)}
    if settings["env_path"]:
        return {"python": existing_env.complete(settings, ray_version, changes, sources.get("index_url"))}
    return {"python": env.install(settings, lock, changes, **sources)}
