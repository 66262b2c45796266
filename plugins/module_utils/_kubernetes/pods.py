"""The head's or a pool's part of a RayCluster."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Mapping
from typing import Any

from .._cloud.spec import HEAD, path_of
from .._core import versions
from .._core.settings import SettingsWithSecrets
from .._core.values import refuse
from .._ray.command import POOL_LABEL
from . import marks, packages
from .spec import KubernetesCluster

Data = dict[str, Any]
# An exit status that Ray does not use.
SETUP_FAILED = 78
SETUP_VARIABLE = "RAYFLEET_SETUP"
_SIZES = {True: {"cpu": "1", "memory": "5Gi"}, False: {"cpu": "1", "memory": "2Gi"}}
_PULL = {"always": "Always", "never": "Never"}
# KubeRay puts a container's command before its own `ray start`, in one line of Bash.
SETUP = f'bash -ec "${SETUP_VARIABLE}" || exit {SETUP_FAILED}'


def merge(ours: Any, theirs: Any) -> Any:
    """Maps are merged, lists are joined, an item replaces one of its `name`, and null removes a key."""
    if isinstance(ours, Mapping) and isinstance(theirs, Mapping):
        merged = {**ours, **{key: merge(ours.get(key), value) for key, value in theirs.items()}}
        return {key: value for key, value in merged.items() if value is not None}
    if isinstance(ours, list) and isinstance(theirs, list):
        names = [item["name"] for item in theirs if isinstance(item, Mapping) and "name" in item]
        kept = (item for item in ours if not (isinstance(item, Mapping) and item.get("name") in names))
        return [*(item for item in kept if item not in theirs), *theirs]
    return theirs


def filled(fields: Mapping[str, Any]) -> Data:
    return {key: value for key, value in fields.items() if value not in (None, {}, [])}


def literal(text: str) -> str:
    """Kubernetes expands $(NAME) in commands and variables."""
    return text.replace("$", "$$")


def _start_params(settings: SettingsWithSecrets) -> dict[str, str]:
    """KubeRay pastes each value into a command line as it is."""
    flags = {name.replace("_", "-"): settings[name] for name in ("num_cpus", "num_gpus", "memory")}
    flags.update({"object-store-memory": settings["object_store_memory"], **settings["start_params"]})
    params = {
        flag: str(value).lower() if isinstance(value, bool) else literal(shlex.quote(str(value)))
        for flag, value in flags.items()
        if value is not None
    }
    for name in settings["resources"]:
        if not re.fullmatch(r"[\w.:/+ -]+", name, re.ASCII):
            raise refuse("A key of ray_resources", name, "On Kubernetes, use letters, digits and . : / + _ -")
    if settings["resources"]:
        params["resources"] = json.dumps(json.dumps(settings["resources"], sort_keys=True))
    return params


def _script(settings: SettingsWithSecrets) -> str:
    lines = packages.script(settings)
    lines += [
        f"bash -ec {shlex.quote(each)}" for each in (*settings["setup_commands"], *settings["pre_start_commands"])
    ]
    return "\n".join(lines)


def _resources(cluster: KubernetesCluster, name: str, defaults: Mapping[str, Any]) -> Data:
    group = cluster.groups[name]
    usual = {} if "resources" in group.container else {**_SIZES[name == HEAD], **filled(defaults)}
    gpus = usual.get("gpus") if group.gpus is None else group.gpus
    wanted = {"cpu": group.cpu or usual.get("cpu"), "memory": group.memory or usual.get("memory"), marks.GPU: gpus}
    requests = {key: str(value) for key, value in wanted.items() if value}
    limits = {**requests, **({"cpu": str(usual["cpu_limit"])} if "cpu_limit" in usual and not group.cpu else {})}
    return dict(merge(filled({"requests": requests, "limits": limits}), group.container.get("resources") or {}))


def _container(
    cluster: KubernetesCluster, name: str, settings: SettingsWithSecrets, secret: str | None, resources: Data
) -> Data:
    group, script = cluster.groups[name], _script(settings)
    allowed = (settings["requirements_file"] or {}).get("pythons")
    series = settings["python_version"] or (allowed and versions.python_among(allowed))
    python = series and "-py" + versions.minor(series).replace(".", "")
    gpu = "-gpu" if has_gpus(resources) else ""
    env = {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "disabled",
        "RAYFLEET_STORAGE_PATH": settings["storage_path"],
        SETUP_VARIABLE: script,
    }
    ours = {
        "name": "ray-head" if name == HEAD else "ray-worker",
        "image": group.image
        or settings["container_image"]
        or f"rayproject/ray:{settings['version']}{python or ''}{gpu}",
        "imagePullPolicy": _PULL.get(settings["container_pull"]),
        # A variable under env would win over the user's own in the Secret.
        "env": [{"name": k, "value": literal(v)} for k, v in env.items() if v and k not in settings["env_vars"]],
        "envFrom": [{"secretRef": {"name": secret}}] if secret else None,
        "command": [SETUP] if script else None,
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
    for key in ("command", "args") if script else ():
        if group.container.get(key):
            fix = "With packages or setup commands, move it to ray_pre_start_commands"
            raise refuse(f"{path_of(name)}.container.{key}", group.container[key], fix)
    return {**merge(filled(ours), group.container), "resources": resources}


def has_gpus(resources: Any) -> bool:
    limits = resources.get("limits") if isinstance(resources, Mapping) else None
    return isinstance(limits, Mapping) and str(limits.get(marks.GPU, 0)) != "0"


def group_spec(
    cluster: KubernetesCluster,
    name: str,
    settings: SettingsWithSecrets,
    secret: str | None,
    defaults: Mapping[str, Any],
) -> Data:
    """`secret` names the Secret with the group's variables; `defaults` are those of its nodes."""
    group, spot, team = cluster.groups[name], marks.spot(cluster), cluster.team
    resources = _resources(cluster, name, defaults)
    container = _container(cluster, name, settings, secret, resources)
    pod = {
        "containers": [container, *group.sidecars],
        "priorityClassName": team and (team.priority_class or (None if team.priority is None else f"ray-{team.name}")),
    }
    # A toleration only allows a Spot node. The selector asks for one.
    place = spot.affinity_against(group.pod)
    if cluster.is_spot(name):
        place = {"nodeSelector": spot.node_selector, "tolerations": spot.tolerations}
    elif name != HEAD and cluster.pools[name].spot is None:
        place = {}
    gpus = [{"key": marks.GPU, "operator": "Exists", "effect": "NoSchedule"}] if has_gpus(resources) else []
    for more in (
        place,
        {"tolerations": gpus},
        {"nodeSelector": defaults.get("node_selector"), "tolerations": list(defaults.get("tolerations", ()))},
        {"nodeSelector": group.node_selector, "tolerations": list(group.tolerations)},
    ):
        pod = merge(filled(pod), filled(more))
    metadata = {"labels": {**group.labels, marks.CLUSTER: cluster.name}, "annotations": dict(group.annotations)}
    return {
        "labels": {POOL_LABEL: name, **settings["labels"]},
        "rayStartParams": {**_start_params(settings), **group.start_params},
        "template": {"metadata": metadata, "spec": merge(pod, group.pod)},
    }
