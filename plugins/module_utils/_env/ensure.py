"""Gives a host its environment: a container image, the user's own environment, or one built from a lock.

SSH hosts, cloud workers and Slurm's login node all choose among the three here.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._core.settings import EnvSettings, Settings
from .._system.changes import Changes
from .._system.records import Lock
from . import container_image, env, existing_env
from . import lock as locks


def is_built_from_lock(settings: EnvSettings) -> bool:
    return not (settings["container_image"] or settings["env_path"])


def resolve(
    settings: Settings,
    hosts: Sequence[Any],
    changes: Changes,
    index_url: str | None = None,
    conda_channel: str | None = None,
    login: Any = None,
    head_lock: Lock | None = None,
) -> dict[str, Any]:
    """Return the `lock` for `hosts`, which are kinds of host or else images. The user's own environment has none.

    A cloud worker passes the `head_lock`, which is extended to its platform if need be and is not stored.
    """
    if settings["container_image"]:
        return {"lock": head_lock or container_image.resolve(settings, hosts, changes, index_url, login)}
    if settings["env_path"]:
        return {"lock": None}
    if head_lock:
        return {"lock": locks.extend(settings, head_lock, hosts[0], index_url, conda_channel)}
    return {"lock": locks.resolve(settings, hosts, changes, index_url, conda_channel)}


def install(
    settings: EnvSettings,
    lock: Lock,
    ray_version: str,
    changes: Changes,
    index_url: str | None = None,
    conda_channel: str | None = None,
    login: Any = None,
) -> dict[str, str]:
    """Install the lock, or add `ray_version` to the user's own environment. Return the `python` that Ray runs with."""
    if settings["container_image"]:
        return {"python": container_image.install(settings, lock, changes, index_url, login)}
    if settings["env_path"]:
        return {"python": existing_env.complete(settings, ray_version, changes, index_url)}
    return {"python": env.install(settings, lock, changes, index_url, conda_channel)}
