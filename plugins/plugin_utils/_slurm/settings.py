"""Which settings a Slurm job honours, and which of them make it the job that it is. Pure."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...module_utils._core.values import InputError, refuse
from ...module_utils._core.versions import fingerprint
from ...module_utils._slurm.commands import seconds_of
from .. import _inventory, _settings
from .._variables.slurm import OF_A_RUN, OF_THE_JOB

_INSTEAD = {
    "forward_ports": "connect brings only the dashboard",
    "join_timeout": "use ray_start_timeout",
    "idle_minutes": "use the key time, or ray_entrypoint",
    "all_clusters": "use squeue",
    "port": "each job chooses free ports",
    "dashboard": "the dashboard is private, and connect brings it to you",
    "auth_mode": "other users share the network, so a job always has a token",
    "max_hours": "use the key time",
    "_limit": "use the keys cpus, memory and gpus",
    "priority": "use the keys partition and qos",
    "file_mounts": "the nodes share a file system; copy to it with sync",
    "git_": "the nodes share a file system; clone there, or in ray_setup_commands",
    "sync_all": "the nodes share a file system",
    "eviction": "a job always gets Slurm's notices; see the key notice_seconds",
    "driver": "the site installs the drivers",
}


def _refuse_others(given: Mapping[str, Any], settings: Mapping[str, Any]) -> None:
    usual = _settings.parse({})
    for name, setting in _settings.SETTINGS.items():
        key = name.removeprefix("ray_")
        if key in OF_THE_JOB or key in OF_A_RUN or key.startswith("slurm_") or given.get(name) in (None, ""):
            continue
        if given[name] != setting.default if setting.secret else settings[key] not in (usual[key], False):
            why = next((f" ({why})" for part, why in _INSTEAD.items() if part in key), "")
            value = "set" if setting.secret else repr(given[name])
            raise InputError(f"{name} is {value}, which does not apply on Slurm{why}. Unset it.")


def _check(settings: Mapping[str, Any]) -> None:
    limit, notice = seconds_of(settings["slurm_time"] or ""), settings["slurm_notice_seconds"]
    if limit and notice and notice >= limit:
        raise refuse("notice_seconds", notice, f"The time limit is {limit} s; use less than that")
    if settings["network"] == "loopback":
        raise refuse("ray_network", "loopback", "The login node must reach the head; give an interface or a CIDR")
    gpus = settings["slurm_gpus"]
    asked = {"num_cpus": "cpus", "num_gpus": "gpus", "memory": "memory", "object_store_memory": "memory"}
    for name, key in asked.items():
        have = int(gpus.rpartition(":")[2]) if key == "gpus" and gpus else settings[f"slurm_{key}"]
        if have is not None and (settings[name] or 0) > have - (key == "memory"):
            raise refuse(f"ray_{name}", settings[name], f"The job asks for {have}; lower it, or raise the key {key}")
    for flag in ("num-cpus", "num-gpus", "memory", "object-store-memory"):
        if flag in settings["start_params"]:
            raise InputError(f"ray_start_params sets {flag}, which the allocation decides. Use cpus, gpus or memory.")


def parse(given: Mapping[str, Any]) -> dict[str, Any]:
    """The login node's settings: those of a detached node whose folder is on the shared file system."""
    settings = _settings.parse(given)
    _refuse_others(given, settings)
    _check(settings)
    settings = _inventory.place({**settings, "service": "detached"}, is_head=True, embedded=False)
    if settings["slurm_requeues"] is None:
        settings["slurm_requeues"] = 3 if given.get("ray_entrypoint") else 0
    folder = f"{settings['slurm_dir'].rstrip('/')}/{settings['cluster_name']}"
    return {**settings, "node_dir": folder, "jobs_dir": f"{folder}/jobs"}


def wanted(given: Mapping[str, Any], settings: Mapping[str, Any], files: Any) -> dict[str, str]:
    """A fingerprint of each setting that a queued job cannot change. `files` stands for the working directory."""
    keys = [*OF_THE_JOB, *(key for key in settings if key.startswith("slurm_") and key not in OF_A_RUN)]
    values = {key: settings[key] if key in settings else given.get(f"ray_{key}") or None for key in keys}
    return {f"ray_{key}": fingerprint(value) for key, value in {**values, "working_dir": files}.items()}
