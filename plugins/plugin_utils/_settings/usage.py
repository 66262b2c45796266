"""Names a setting that a target or a command would pass over, by the `targets` and `commands` that it declares."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from functools import cache
from typing import Any

from ...module_utils._core.settings import Settings
from ...module_utils._core.values import InputError
from . import registry
from .definition import COMMANDS, SCHEDULERS, Setting

_PLACES = {"hosts": "your own hosts", "cloud": "Azure and GCP", "slurm": "Slurm", "kubernetes": "Kubernetes"}
# What to do instead, by a part of the setting's name.
_INSTEAD = {
    "hosts": {
        "idle_minutes": "To end the cluster at a set time, use ray_max_hours",
        "join_timeout": "Use ray_start_timeout",
    },
    "slurm": {
        "forward_ports": "connect brings only the dashboard",
        "join_timeout": "Use ray_start_timeout",
        "idle_minutes": "Use the key time, or ray_entrypoint",
        "all_clusters": "Use squeue",
        "port": "Each job chooses free ports",
        "dashboard": "The dashboard is private, and connect brings it to you",
        "auth_mode": "Other users share the network, so a job always has a token",
        "max_hours": "Use the key time",
        "_limit": "Use the keys cpus, memory and gpus",
        "priority": "Use the keys partition and qos",
        "file_mounts": "The nodes share a file system; copy to it with sync",
        "git_": "The nodes share a file system; clone there, or in ray_setup_commands",
        "sync_all": "The nodes share a file system",
        "eviction": "A job always gets Slurm's notices; see the key notice_seconds",
        "driver": "The site installs the drivers",
    },
    "kubernetes": {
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
    },
}


@cache
def _defaults() -> Settings:
    return registry.parse({})


def _is_set(setting: Setting, value: Any) -> bool:
    """Of a typed value. The default asks for nothing, and neither does turning a feature off."""
    return value is not None and value is not False and value != _defaults().get(setting.key, setting.default)


def typed(given: Mapping[str, Any]) -> dict[str, Any]:
    """The settings among these variables, each checked by itself and named without `ray_`."""
    known = (setting for name in given if (setting := registry.SETTINGS.get(name)) and given[name] not in (None, ""))
    return {setting.key: setting.parse(setting.name, given[setting.name]) for setting in known}


def commands_of(setting: Setting, target: str) -> tuple[str, ...]:
    return (*setting.commands, *(setting.with_scheduler if target in SCHEDULERS else ()))


def foreign(target: str, commands: Collection[str] = COMMANDS) -> list[Setting]:
    """The settings that these commands read on other targets only."""
    return [
        setting
        for setting in registry.SETTINGS.values()
        if target not in setting.targets and any(command in commands for command in setting.commands)
    ]


def require_target(target: str, values: Mapping[str, Any], commands: Collection[str] = COMMANDS) -> None:
    """Refuse a typed value that `commands` would ignore on this target."""
    for setting in foreign(target, commands):
        if _is_set(setting, values.get(setting.key)):
            instead = next((f" {text}." for part, text in _INSTEAD.get(target, {}).items() if part in setting.key), "")
            value = repr(values[setting.key])
            # A URL may hold a login.
            value = "set" if setting.secret or "://" in value else value
            places = " and on ".join(_PLACES[each] for each in setting.targets)
            raise InputError(
                f"{setting.name} is {value}, which does not apply on {_PLACES[target]}: it works only on {places}."
                f"{instead} Unset it."
            )


def check_commands(
    commands: Collection[str], target: str, values: Mapping[str, Any], inline: Collection[str]
) -> Iterable[str]:
    """Judge the typed values that -e gave to a run of `commands`, and return the warnings.

    Those that are not `inline` come from a file, which may describe the cluster for every command. An option of
    another command is refused, since the user has probably mistaken what this one does.
    """
    warnings = []
    for setting in registry.SETTINGS.values():
        readers = commands_of(setting, target)
        if not _is_set(setting, values.get(setting.key)) or any(command in readers for command in commands):
            continue
        text = f"{setting.name} is set, but {' and '.join(commands)} would not use it: it is for {', '.join(readers)}."
        if "up" not in setting.commands and setting.name in inline:
            raise InputError(f"{text} Leave it out, or run that playbook.")
        if "up" not in readers or setting.name in inline:
            warnings.append(text)
    return warnings
