"""Ray Serve."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ....module_utils._core.schema import Count, FilePath
from ....module_utils._core.settings import Settings
from ..definition import ON_MACHINES, Group, Scope, Setting

SETTINGS = (
    Setting(
        "ray_serve_config",
        FilePath(),
        "A Serve config file on the controller, whose applications the cluster keeps deployed. "
        "It adds `ray[serve]` to the packages.",
    ),
    Setting("ray_serve_timeout", Count(1), "Seconds that `up` waits for those applications to be healthy.", 600),
)


def has_package(packages: Sequence[str]) -> bool:
    return any(re.match(r"ray *\[[^\]]*\bserve\b", each, re.IGNORECASE) for each in packages)


def add_package(settings: Settings) -> None:
    if settings["serve_config"] and not has_package(settings["pip_packages"]):
        settings["pip_packages"] = [*settings["pip_packages"], "ray[serve]"]


GROUP = Group(
    "`ray_serve`",
    55,
    SETTINGS,
    "ray_serve",
    {"main": "Ray Serve applications that the head keeps deployed"},
    targets=ON_MACHINES,
    # They concern the head alone, so a change must not send a cloud's workers a new plan.
    scope=Scope.PER_RUN,
    record="NodeSettings",
    instead={
        "slurm": "A Slurm job ends at its time limit, so nothing stays deployed. Put ray[serve] in ray_pip_packages, "
        "and submit `serve run FILE` as a job",
        "kubernetes": "A head pod that is replaced has nothing to deploy from. Use KubeRay's RayService",
    },
)
