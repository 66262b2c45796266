"""A cluster's share of hosts that others use too."""

from __future__ import annotations

from typing import Any

from ....module_utils._core import ports
from ....module_utils._core.schema import Count, Kind, Rule, Size, Verbatim
from ....module_utils._core.settings import NodeSettings, by_name
from ....module_utils._core.values import InputError, refuse
from .. import checks
from ..definition import COMMANDS, ON_MACHINES, Group, Scope, Setting

# Ray's own default for the store. The rest is left to Ray's processes.
_STORE_SHARE, _TASK_SHARE = 0.3, 0.9


def port_setting(name: str, description: str, kind: Kind = checks.PORT) -> Setting:
    """Ports that the probe chooses on a shared host, unless the user has set them."""
    usual = by_name(ports.block(0))[name.removeprefix("ray_")]
    shown = "-".join(map(str, usual)) if isinstance(usual, list) else usual
    description += f" By default {shown} for the first cluster on a host, and from a free block for the next."
    instead = {"slurm": "Each job chooses free ports"}
    return Setting(name, kind, description, placed=True, instead=instead, record="NodeSettings")


def _cpus(setting: str, value: Any) -> float:
    fix = "Use a number of CPUs from 0.1 up, with two decimals at most"
    number = float(Verbatim(r"\s*[0-9]{1,5}(\.[0-9]{1,2})?\s*", fix).parse(setting, value))
    if number < 0.1:
        raise refuse(setting, value, fix)
    return number


SETTINGS = (
    Setting(
        "ray_cpu_limit",
        Rule(_cpus, "float"),
        "CPUs that the cluster holds on each host and cannot exceed, such as 8 or 1.5. The default of `ray_num_cpus`.",
        instead={"slurm": "Use the keys cpus, memory and gpus", "kubernetes": "Use the key cpu, or team.quota"},
    ),
    Setting(
        "ray_memory_limit",
        Size(2**29),
        "Memory that the cluster holds on each host and cannot exceed, as `64GiB`. "
        "By default 30% of it is the object store and 60% is `ray_memory`.",
        instead={"slurm": "Use the keys cpus, memory and gpus", "kubernetes": "Use the key memory, or team.quota"},
    ),
    Setting(
        "ray_gpu_limit",
        Count(),
        "GPUs that the cluster holds on each host; it cannot open the others. The default of `ray_num_gpus`.",
        instead={"slurm": "Use the keys cpus, memory and gpus", "kubernetes": "Use the key gpus, or team.quota"},
    ),
    Setting(
        "ray_priority",
        Count(1, 10000),
        "The cluster's weight for CPU and disk when a host is busy, from 1 to 10000. Unset, it weighs 100.",
        instead={"slurm": "Use the keys partition and qos", "kubernetes": "Use team.priority"},
    ),
    Setting(
        "ray_owner",
        Verbatim(r"[\w.@+-][\w .@+-]{0,63}", "Give a name or an e-mail address"),
        "The cluster's owner on shared hosts. Only runs that name this owner may change it. By default your login.",
        scope=Scope.PER_RUN,
        targets=(*ON_MACHINES, "kubernetes"),
        commands=COMMANDS,
        record="ClusterSettings",
    ),
)


def offers(settings: NodeSettings) -> dict[str, int]:
    """What Ray is told where the user has set only a limit. By itself, Ray would count the whole host."""
    found = {}
    if settings["cpu_limit"]:
        found["num_cpus"] = max(1, int(settings["cpu_limit"]))
    if settings["gpu_limit"] is not None:
        found["num_gpus"] = settings["gpu_limit"]
    if limit := settings["memory_limit"]:
        room = limit - (settings["memory"] or 0)
        store = settings["object_store_memory"] or max(int(min(limit * _STORE_SHARE, room * _TASK_SHARE)), 75 * 2**20)
        found.update(object_store_memory=store, memory=max(int(limit * _TASK_SHARE) - store, 2**20))
    return {name: amount for name, amount in found.items() if settings.get(name) is None}


def _check(settings: NodeSettings) -> None:
    told = by_name(settings) | offers(settings)
    if settings["gpu_limit"] is not None and told["num_gpus"] > settings["gpu_limit"]:
        raise refuse("ray_num_gpus", told["num_gpus"], f"ray_gpu_limit is {settings['gpu_limit']}; use no more")
    if settings["memory_limit"] and told["memory"] + told["object_store_memory"] > settings["memory_limit"]:
        raise InputError(
            f"ray_memory_limit is {settings['memory_limit']} bytes, less than ray_memory ({told['memory']}) and "
            f"ray_object_store_memory ({told['object_store_memory']}) together. Raise it, or unset those."
        )


GROUP = Group("Sharing hosts", 21, SETTINGS, "ray_node", check=_check, targets=ON_MACHINES, record="NodeSettings")
