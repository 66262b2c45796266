"""What to ask of Slurm. A cluster file has the same keys without `ray_slurm_`."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from ....module_utils._slurm.spec import Request
from ..definition import COMMANDS, Group, Scope, Setting


def _setting(key: str, declared: Mapping[str, Any]) -> Setting:
    scope = Scope.PER_RUN if key == "wait_minutes" else Scope.PER_RUN | Scope.SLURM_JOB
    return Setting(f"ray_slurm_{key}", declared["kind"], declared["doc"], declared["default"], scope=scope)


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
