"""A conda environment: one that exists, or a new one from conda-forge."""

from __future__ import annotations

from ....module_utils._core.schema import Rule, Texts, Verbatim
from ....module_utils._core.settings import Settings
from ....module_utils._core.values import InputError
from .. import conda_file
from ..definition import ON_MACHINES, Group, Scope, Setting

SETTINGS = (
    Setting(
        "ray_conda_env",
        Verbatim(r"[^\s/:#]+|[/~].*", "Give an environment's name or its full path"),
        "An existing conda environment, by name or path. It is activated, gets what it lacks, and keeps what it has.",
    ),
    Setting(
        "ray_conda_packages",
        Texts(Rule(conda_file.spec)),
        "Packages of conda-forge for a new environment, such as `numpy>=2`.",
        [],
        scope=Scope.SAME_EVERYWHERE | Scope.SLURM_JOB,
    ),
    Setting(
        "ray_conda_file",
        Rule(conda_file.load, "path"),
        "An `environment.yml` on the controller, with its `pip` section and `variables`, for a new environment.",
        scope=Scope.SAME_EVERYWHERE | Scope.SLURM_JOB,
    ),
    Setting(
        "ray_conda_cuda",
        Verbatim(r"[0-9]+(\.[0-9]+)?", "Give a CUDA version in quotes, such as '12.9'"),
        "The CUDA version to solve for, such as `'12.9'`. By default that of the head's driver, if it has one.",
        scope=Scope.SAME_EVERYWHERE | Scope.IMAGE | Scope.SLURM_JOB,
    ),
)

_ENVIRONMENTS = (("env_path",), ("login_env",), ("conda_env",), ("conda_packages", "conda_file"), ("container_image",))


def _refuse_two_environments(settings: Settings) -> None:
    chosen = [names[0] for keys in _ENVIRONMENTS if (names := [name for name in keys if settings.get(name)])]
    if len(chosen) > 1:
        raise InputError(
            f"ray_{chosen[0]} and ray_{chosen[1]} are both set, and each says where Ray runs. Unset one. "
            "ray_pip_packages adds to either."
        )


GROUP = Group(
    "`ray_conda`",
    11,
    SETTINGS,
    "ray_conda",
    {"main": "A conda environment with Ray in it, identical on every node"},
    _refuse_two_environments,
    targets=(*ON_MACHINES, "slurm"),
    scope=Scope.IMAGE | Scope.SLURM_JOB,
    instead={"kubernetes": "Build the environment into an image"},
    record="EnvSettings",
)
