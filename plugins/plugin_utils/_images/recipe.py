"""What goes into the image of a cloud cluster's head and of each pool, and so what that image is named."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...module_utils._cloud import images
from ...module_utils._cloud.provider import Provider, load
from ...module_utils._cloud.spec import HEAD, Cluster
from ...module_utils._cloud.state import Recipes
from ...module_utils._core import versions
from ...module_utils._core.settings import Settings, by_name
from ...module_utils._env import lock
from .._settings import registry, resolve
from .._settings.definition import Scope
from .._targets.cloud import pool_settings
from .._transfer import file_mounts
from . import user_roles

_OWN = [name for name in registry.SETTINGS if name.startswith("ray_image_")]


def _changed_settings(settings: Settings, gpus: bool) -> dict[str, Any]:
    """A setting at its default is left out, so that a release with more settings still finds the same image."""
    given, defaults = by_name(settings), by_name(resolve.parse({}))
    named = registry.with_scope(Scope.IMAGE | Scope.GPU_IMAGE if gpus else Scope.IMAGE)
    return {setting.key: given[setting.key] for setting in named if given[setting.key] != defaults[setting.key]}


def _wheels(folder: str | None) -> Any:
    """By name and size: reading them would hold up every run."""
    if not folder or not Path(folder).expanduser().is_dir():
        return folder
    return sorted((path.name, path.stat().st_size) for path in Path(folder).expanduser().iterdir() if path.is_file())


def _mounts_in_setup(settings: Settings) -> Any:
    """Mounted files are taken off the disk again, so only those that a setup command names can have left a mark."""
    commands = "\n".join(settings["setup_commands"])
    named = {dest: path for dest, path in settings["file_mounts"].items() if commands and Path(dest).name in commands}
    return file_mounts.scan(settings | {"file_mounts": named})


def name_of(cloud: Provider[Any, Any], cluster: Cluster, pool: str, settings: Settings, roles: Any) -> str:
    """From all that shapes the disk. That includes the cluster's name, which is in every path on a host."""
    machine = cluster.machine(pool)
    gpus = cloud.gpu_kinds(machine)
    driver = settings["driver"] == "install" or (settings["driver"] == "auto" and gpus and settings["num_gpus"] != 0)
    found = {
        "lock": {**lock.inputs_of(settings), "ray": settings["version"] or versions.RAY},
        "settings": _changed_settings(settings, bool(driver)),
        "wheels": _wheels(settings["wheel_dir"]),
        "mounts": _mounts_in_setup(settings),
        "gpus": driver and {"kinds": gpus, "secure_boot": machine.has_secure_boot},
        "accounts": [cluster.ssh.user, settings["user"]],
        "roles": roles,
    }
    inputs = json.loads(json.dumps({key: value for key, value in found.items() if value}, default=str))
    return images.name_of(cluster.name, cloud.image_aliases.get(machine.image, machine.image), inputs)


def recipes(task: Any, templar: Any, cloud: Mapping[str, Any], plans: Mapping[str, Any]) -> Recipes:
    provider = load(cloud["provider"])
    cluster = provider.spec.parse(cloud["cluster"])
    found = Recipes(store=None, rebuild=False, names={}, required={}, sizes={})
    for pool, plan in plans.items():
        variables = pool_settings.variables_of(task, pool)
        its_templar = templar.copy_with_new_env(available_variables=variables)
        own = resolve.parse({name: its_templar.resolve_variable_expression(name) for name in _OWN if name in variables})
        if pool == HEAD:
            found["store"], found["rebuild"] = own["image_store"], own["image_rebuild"]
        if own["image_use"] == "never":
            continue
        roles = own["image_roles"] and user_roles.describe(own["image_roles"], variables, its_templar)
        found["names"][pool] = name_of(provider, cluster, pool, plan["settings"], roles)
        found["sizes"][pool] = own["image_builder_size"]
        if own["image_use"] == "required" or (roles and not own["image_use"]):
            found["required"][pool] = "ray_image_use is 'required'" if own["image_use"] else "ray_image_roles is set"
    return found
