"""The `ray_*` variables of a cluster on Kubernetes, and of each of its groups."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...module_utils._cloud.spec import path_of
from ...module_utils._core.values import InputError
from ...module_utils._kubernetes.spec import KubernetesCluster
from .. import _settings
from .._settings import SETTINGS

OF_A_GROUP = (
    *("container_image", "container_pull", "python_version", "pip_packages", "pip_index_url", "env_vars"),
    *("setup_commands", "pre_start_commands", "storage_path", "start_params", "resources", "labels"),
    *("num_cpus", "num_gpus", "memory", "object_store_memory", "other_variables"),
)
OF_THE_CLUSTER = (
    *("cluster_name", "version", "state_dir", "auth_mode", "auth_token", "min_workers", "join_timeout", "force"),
    *("autoscaler", "worker_idle_minutes", "allow_replace", "manifests_dir", "owner", "take_over"),
    *("entrypoint", "runtime_env", "working_dir", "detach", "job_id"),
)
# `up` does not read these, on any target.
_OF_OTHER_PLAYBOOKS = (
    "job_action",
    "all_clusters",
    "forward_ports",
    "disconnect",
    "push",
    "pull",
    "sync_",
    "logs_",
    "convert_",
)
_INSTEAD = {
    "container_login": "Name a Secret in pod.imagePullSecrets",
    "container_": "Use the keys container and pod",
    "file_mounts": "Use ray_working_dir with `submit`, an image, or pod.volumes",
    "git_": "Use ray_working_dir with `submit`, an image, or ray_setup_commands",
    "conda_": "Build the environment into an image",
    "env_path": "Build the environment into an image",
    "redis": "Use spec.gcsFaultToleranceOptions",
    "max_hours": "For a job, use job.deadline_seconds",
    "idle_minutes": "Set ray_entrypoint, for a cluster that ends with its job",
    "start_timeout": "Use ray_join_timeout",
    "priority": "Use team.priority",
    "cpu_limit": "Use the key cpu, or team.quota",
    "memory_limit": "Use the key memory, or team.quota",
    "gpu_limit": "Use the key gpus, or team.quota",
}


def _typed(given: Mapping[str, Any]) -> dict[str, Any]:
    settings = _settings.parse(given)
    for name, setting in SETTINGS.items():
        if setting.secret:
            value = setting.default if given.get(name) in (None, "") else given[name]
            settings[name.removeprefix("ray_")] = None if value is None else setting.parse(name, value)
    return settings


def read(cluster: KubernetesCluster, given: Mapping[str, Any], forced: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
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


def refuse_unsupported(found: Mapping[str, Mapping[str, Any]]) -> None:
    usual = _typed({})
    for settings in found.values():
        for name in SETTINGS:
            key = name.removeprefix("ray_")
            if key in (*OF_A_GROUP, *OF_THE_CLUSTER) or key.startswith(_OF_OTHER_PLAYBOOKS):
                continue
            if settings[key] != usual[key] and settings[key] is not False:
                fix = next((text for start, text in _INSTEAD.items() if key.startswith(start)), "Unset it")
                raise InputError(f"{name} is set, and has no meaning on Kubernetes. {fix}.")
