"""What to ask of Slurm. A cluster file has the same keys without `ray_slurm_`."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from functools import partial
from typing import Any

from ....module_utils._slurm.spec import Request
from ..definition import COMMANDS, Group, Setting

# The other groups' settings that a queued job cannot change.
OF_THE_JOB = (
    *("env_path", "version", "python_version", "pip_packages", "setup_commands", "pre_start_commands"),
    *("conda_env", "conda_packages", "conda_file", "conda_cuda", "env_vars", "auth_token", "storage_path"),
    *("num_cpus", "num_gpus", "memory", "object_store_memory", "resources", "labels", "start_params", "network"),
    *("log_size", "eviction_hooks", "eviction_hook_seconds", "entrypoint", "runtime_env"),
)


def _parse(kind: Any, name: str, value: Any) -> Any:
    parsed = kind.parse(name, value)
    return list(parsed) if isinstance(parsed, tuple) else parsed


def _setting(key: str, declared: Mapping[str, Any]) -> Setting:
    parse = partial(_parse, declared["kind"])
    return Setting(f"ray_slurm_{key}", parse, declared["doc"], declared["default"], "raw", per_run=True)


SETTINGS = tuple(_setting(field.name, field.metadata) for field in dataclasses.fields(Request))

GROUP = Group(
    "`ray_slurm`",
    62,
    SETTINGS,
    "ray_slurm",
    {"main": "On a login node, submit a Slurm job that becomes a Ray cluster"},
    targets=("slurm",),
    commands=COMMANDS,
    record="SlurmSettings",
)
