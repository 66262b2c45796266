"""A Slurm job's settings, and which of them make it the job that it is."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ....module_utils._core.settings import Settings, by_name
from ....module_utils._core.values import InputError, refuse
from ....module_utils._core.versions import fingerprint
from ....module_utils._slurm.commands import seconds_of
from ..._settings import registry, resolve, usage
from ..._settings.definition import Scope


def _check(settings: Settings) -> None:
    limit, notice = seconds_of(settings["slurm_time"] or ""), settings["slurm_notice_seconds"]
    if limit and notice and notice >= limit:
        raise refuse("notice_seconds", notice, f"The time limit is {limit} s; use less than that")
    if settings["network"] == "loopback":
        raise refuse("ray_network", "loopback", "The login node must reach the head; give an interface or a CIDR")
    gpus, named = settings["slurm_gpus"], by_name(settings)
    asked = {"num_cpus": "cpus", "num_gpus": "gpus", "memory": "memory", "object_store_memory": "memory"}
    for name, key in asked.items():
        have = int(gpus.rpartition(":")[2]) if key == "gpus" and gpus else named[f"slurm_{key}"]
        if have is not None and (named[name] or 0) > have - (key == "memory"):
            raise refuse(f"ray_{name}", named[name], f"The job asks for {have}; lower it, or raise the key {key}")
    for flag in ("num-cpus", "num-gpus", "memory", "object-store-memory"):
        if flag in settings["start_params"]:
            raise InputError(f"ray_start_params sets {flag}, which the allocation decides. Use cpus, gpus or memory.")


def parse(given: Mapping[str, Any]) -> Settings:
    """The login node's settings: those of a detached node whose folder is on the shared file system."""
    settings = resolve.parse(given)
    usage.require_target("slurm", usage.typed(given))
    _check(settings)
    settings = resolve.place({**settings, "service": "detached"}, is_head=True, embedded=False)
    if settings["slurm_requeues"] is None:
        settings["slurm_requeues"] = 3 if given.get("ray_entrypoint") else 0
    folder = f"{settings['slurm_dir'].rstrip('/')}/{settings['cluster_name']}"
    return {**settings, "node_dir": folder, "jobs_dir": f"{folder}/jobs"}


def wanted(given: Mapping[str, Any], settings: Settings, files: Any) -> dict[str, str]:
    """A fingerprint of each setting that a queued job cannot change. `files` stands for the working directory."""
    values = {
        setting.name: (given.get(setting.name) or None) if setting.secret else settings.get(setting.key)
        for setting in registry.with_scope(Scope.SLURM_JOB)
    }
    return {name: fingerprint(value) for name, value in {**values, "ray_working_dir": files}.items()}
