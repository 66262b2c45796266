"""NVIDIA's driver."""

from __future__ import annotations

import re
from functools import partial
from typing import Any

from ....module_utils._core import values
from ....module_utils._core.settings import Settings
from ....module_utils._core.values import InputError, refuse
from .. import checks
from ..definition import ON_MACHINES, Group, Setting


def _mode(setting: str, value: Any) -> str:
    spelt = {"true": "auto", "false": "ignore"}.get(str(value).lower(), value)
    return values.choice(setting, spelt, ("auto", "install", "wait", "ignore"))


def _branch(setting: str, value: Any) -> int:
    if not re.fullmatch(r"[4-9][0-9]{2}", str(value)):
        raise refuse(setting, value, "Give a driver branch, such as 580")
    return int(value)


def _public_url(setting: str, value: Any) -> str:
    if re.search(r"://[^/]*@", str(value)):
        raise InputError(f"{setting} holds a login, which would be stored. Use a mirror that needs none.")
    checks.url(setting, value)
    return checks.matching(setting, value, r"[\w:/.~%+-]+", "Give a plain URL, without a query").rstrip("/")


SETTINGS = (
    Setting(
        "ray_driver",
        _mode,
        "`auto` installs a driver where NVIDIA GPUs have none, but not on a detached node or with `ray_num_gpus: 0`. "
        "`install` also does so without a GPU, for an image. `wait` only waits for a driver. `ignore` does nothing.",
        "auto",
        "raw",
    ),
    Setting("ray_driver_version", _branch, "The branch to install. By default 580.", type="int"),
    Setting(
        "ray_driver_modules",
        partial(values.choice, choices=("open", "proprietary", "grid")),
        "`open`, `proprietary` or Azure's `grid`. By default what the GPU needs.",
    ),
    Setting(
        "ray_driver_source",
        partial(values.choice, choices=("ubuntu", "nvidia")),
        "Whose packages: `ubuntu` or `nvidia`. By default Ubuntu's on Ubuntu, and NVIDIA's elsewhere.",
    ),
    Setting(
        "ray_driver_repo_url",
        _public_url,
        "NVIDIA's package repositories, or a mirror.",
        "https://developer.download.nvidia.com/compute/cuda/repos",
    ),
    Setting("ray_driver_grid_url", _public_url, "The `.run` file of a GRID driver. By default Microsoft's."),
    Setting(
        "ray_driver_container_toolkit",
        values.flag,
        "Install NVIDIA's Container Toolkit on hosts with GPUs. By default only with `ray_container_image`.",
        type="bool",
    ),
    Setting(
        "ray_driver_toolkit_url",
        _public_url,
        "The Container Toolkit's repository, or a mirror.",
        "https://nvidia.github.io/libnvidia-container",
    ),
    Setting(
        "ray_driver_reboot",
        values.flag,
        "Whether a host may reboot if its driver needs that. By default only a VM that rayfleet made may, and only "
        "while no Ray node runs on it.",
        type="bool",
    ),
    Setting(
        "ray_driver_timeout",
        partial(values.count, low=1),
        "Seconds to wait until `nvidia-smi` shows every GPU.",
        300,
        "int",
    ),
)


def _refuse_conflicts(settings: Settings) -> None:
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
    record="DriverSettings",
)
