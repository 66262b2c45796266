"""NVIDIA's driver."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from ....module_utils._core.schema import Choice, Count, Data, Flag, Rule, Verbatim
from ....module_utils._core.settings import DriverSettings
from ....module_utils._core.values import InputError, refuse
from .. import checks
from ..definition import ON_MACHINES, Group, Scope, Setting


@dataclass(frozen=True)
class _Mode(Choice):
    """`true` stands for auto, and `false` for ignore."""

    choices: tuple[str, ...] = ("auto", "install", "wait", "ignore")

    def parse(self, path: str, value: Any) -> str:
        return super().parse(path, {"true": "auto", "false": "ignore"}.get(str(value).lower(), value))

    def option(self) -> Data:
        return {"type": "str", "choices": [*self.choices, "true", "false"]}

    def json_schema(self) -> Data:
        return {"anyOf": [*Choice((*self.choices, "true", "false")).json_schema()["anyOf"], {"type": "boolean"}]}


def _branch(setting: str, value: Any) -> int:
    if not re.fullmatch(r"[4-9][0-9]{2}", str(value)):
        raise refuse(setting, value, "Give a driver branch, such as 580")
    return int(value)


def _public_url(setting: str, value: Any) -> str:
    if re.search(r"://[^/]*@", str(value)):
        raise InputError(f"{setting} holds a login, which would be stored. Use a mirror that needs none.")
    checks.url(setting, value)
    return Verbatim(r"[\w:/.~%+-]+", "Give a plain URL, without a query").parse(setting, value).rstrip("/")


SETTINGS = (
    Setting(
        "ray_driver",
        _Mode(),
        "`auto` installs a driver where NVIDIA GPUs have none, but not on a detached node or with `ray_num_gpus: 0`. "
        "`install` also does so without a GPU, for an image. `wait` only waits for a driver. `ignore` does nothing.",
        "auto",
    ),
    Setting("ray_driver_version", Rule(_branch, "int"), "The branch to install. By default 580."),
    Setting(
        "ray_driver_modules",
        Choice(("open", "proprietary", "grid")),
        "`open`, `proprietary` or `grid`, for a cloud's virtual GPUs. By default what the GPU needs.",
    ),
    Setting(
        "ray_driver_source",
        Choice(("ubuntu", "nvidia")),
        "Whose packages: `ubuntu` or `nvidia`. By default Ubuntu's on Ubuntu, and NVIDIA's elsewhere.",
    ),
    Setting(
        "ray_driver_repo_url",
        Rule(_public_url),
        "NVIDIA's package repositories, or a mirror.",
        "https://developer.download.nvidia.com/compute/cuda/repos",
    ),
    Setting("ray_driver_grid_url", Rule(_public_url), "The `.run` file of a GRID driver. By default the cloud's."),
    Setting(
        "ray_driver_container_toolkit",
        Flag(),
        "Install NVIDIA's Container Toolkit on hosts with GPUs. By default only with `ray_container_image`.",
        instead={"kubernetes": "Use the keys container and pod"},
    ),
    Setting(
        "ray_driver_toolkit_url",
        Rule(_public_url),
        "The Container Toolkit's repository, or a mirror.",
        "https://nvidia.github.io/libnvidia-container",
    ),
    Setting(
        "ray_driver_reboot",
        Flag(),
        "Whether a host may reboot if its driver needs that. By default only a VM that rayfleet made may, and only "
        "while no Ray node runs on it.",
        scope=Scope.NONE,
    ),
    Setting(
        "ray_driver_timeout", Count(1), "Seconds to wait until `nvidia-smi` shows every GPU.", 300, scope=Scope.NONE
    ),
)


def _refuse_conflicts(settings: DriverSettings) -> None:
    branch = settings["driver_version"]
    if settings["driver_modules"] == "open" and branch and branch < 515:
        raise refuse("ray_driver_version", branch, "Open modules need 515 or newer; or unset ray_driver_modules")


GROUP = Group(
    "`ray_driver`",
    5,
    SETTINGS,
    "ray_driver",
    {"main": "A working NVIDIA driver"},
    _refuse_conflicts,
    targets=ON_MACHINES,
    scope=Scope.GPU_IMAGE,
    instead={"slurm": "The site installs the drivers"},
    record="DriverSettings",
)
