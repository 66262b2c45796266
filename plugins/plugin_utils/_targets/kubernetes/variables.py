"""The `ray_*` variables of a cluster on Kubernetes, and of each of its groups."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, cast

from ....module_utils._cloud.spec import path_of
from ....module_utils._core.settings import Settings, SettingsWithSecrets, by_name
from ....module_utils._core.values import InputError
from ....module_utils._kubernetes.spec import KubernetesCluster
from ..._settings import registry, usage
from ..._settings.registry import SETTINGS

OF_A_GROUP = (
    *("container_image", "container_pull", "python_version", "pip_packages", "pip_index_url", "env_vars"),
    *("setup_commands", "pre_start_commands", "storage_path", "start_params", "resources", "labels"),
    *("num_cpus", "num_gpus", "memory", "object_store_memory", "other_variables"),
)
OF_THE_CLUSTER = (
    *("cluster_name", "version", "state_dir", "auth_mode", "auth_token", "min_workers", "join_timeout", "force"),
    *("autoscaler", "worker_idle_minutes", "allow_replace", "manifests_dir", "owner", "take_over"),
    *("entrypoint", "runtime_env", "working_dir", "detach", "job_id", "outputs_dir", "outputs_limit"),
)


def _typed(given: Mapping[str, Any]) -> SettingsWithSecrets:
    settings = by_name(registry.parse(given))
    for name, setting in SETTINGS.items():
        if setting.secret:
            value = setting.default if given.get(name) in (None, "") else given[name]
            settings[name.removeprefix("ray_")] = None if value is None else setting.parse(name, value)
    return cast(SettingsWithSecrets, settings)


def read(
    cluster: KubernetesCluster, given: Mapping[str, Any], forced: Mapping[str, Any]
) -> dict[str, SettingsWithSecrets]:
    """By group, with the cluster's own under "". Those that are `forced`, by -e, win over a group's."""
    given = {**cluster.vars, **{k: v for k, v in given.items() if v is not None or k not in cluster.vars}}
    given["ray_cluster_name"] = cluster.name
    found = {"": _typed(given)}
    for name, group in cluster.groups.items():
        own = {key: value for key, value in group.vars.items() if key not in forced}
        try:
            found[name] = _typed({**given, **own}) if own else found[""]
        except InputError as error:
            raise InputError(f"In {path_of(name)}.vars: {error}") from None
        for key in own:
            if key in SETTINGS and key.removeprefix("ray_") in OF_THE_CLUSTER:
                raise InputError(f"{path_of(name)}.vars.{key} concerns the whole cluster. Move it to vars.")
    return found


def refuse_unsupported(found: Mapping[str, Settings]) -> None:
    for settings in found.values():
        usage.require_target("kubernetes", settings, ["up"])
