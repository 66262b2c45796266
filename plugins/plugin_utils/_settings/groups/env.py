"""Python, Ray and the packages."""

from __future__ import annotations

import re

from ....module_utils._core import versions
from ....module_utils._core.schema import FilePath, Flag, Rule, Texts, Verbatim
from .. import checks
from ..definition import ON_MACHINES, Group, Scope, Setting
from ..project import load

_PYTHON = Verbatim(
    rf"({'|'.join(map(re.escape, versions.PYTHONS))})(\.[0-9]+)?",
    f"Use one of {', '.join(versions.PYTHONS)}, or a patch of one, in quotes: YAML reads a bare 3.10 as 3.1",
)

SETTINGS = (
    Setting(
        "ray_version",
        Rule(checks.ray_version),
        f"By default {versions.RAY} for a new cluster, which then keeps its version.",
        scope=Scope.SAME_EVERYWHERE | Scope.WHOLE_CLUSTER | Scope.SLURM_JOB,
    ),
    Setting(
        "ray_python_version",
        _PYTHON,
        "A Python to install from conda-forge, such as `'3.12'`. "
        "By default the hosts' own, if they agree and Ray runs on it.",
        scope=Scope.SAME_EVERYWHERE | Scope.SLURM_JOB,
    ),
    Setting(
        "ray_pip_packages",
        Rule(checks.packages, "list"),
        "Requirements to install beside `ray[default]`.",
        [],
        scope=Scope.SAME_EVERYWHERE | Scope.SLURM_JOB,
    ),
    Setting(
        "ray_requirements_file",
        Rule(load.load, "path"),
        "A `requirements.txt`, `pyproject.toml`, `uv.lock` or `pylock.toml` on the controller. "
        "Extras follow in brackets: `uv.lock[train]`.",
        scope=Scope.WHOLE_CLUSTER | Scope.SLURM_JOB,
    ),
    Setting(
        "ray_pool_pip_packages",
        Rule(checks.packages, "list"),
        "Requirements that only this pool or host adds. A package has one version on all nodes that have it.",
        [],
        scope=Scope.IMAGE,
        targets=(*ON_MACHINES, "kubernetes"),
        instead={"slurm": "The nodes of a Slurm job share one environment, so use ray_pip_packages"},
    ),
    Setting(
        "ray_pip_index_url",
        Rule(checks.url),
        "The package index. By default, that of uv's or pip's settings on the host.",
        scope=Scope.SECRET,
    ),
    Setting(
        "ray_wheel_dir",
        FilePath(),
        "A folder of wheels, on the hosts or the controller, to use in place of an index.",
        scope=Scope.AUTOSCALER,
        targets=(*ON_MACHINES, "slurm"),
    ),
    Setting(
        "ray_conda_channel",
        Rule(checks.url),
        "A mirror of conda-forge.",
        scope=Scope.SECRET,
        targets=(*ON_MACHINES, "slurm"),
        instead={"kubernetes": "Build the environment into an image"},
    ),
    Setting(
        "ray_login_env",
        Flag(),
        "Run Ray with the Python and the variables that the login shell of `ray_user` has, as `ray up` does.",
        False,
        scope=Scope.SAME_EVERYWHERE | Scope.IMAGE,
        targets=ON_MACHINES,
        instead={"slurm": "Name the environment in ray_env_path", "kubernetes": "Build the environment into an image"},
    ),
    Setting("ray_setup_commands", Texts(), "Bash commands, run after the install and again when they change.", []),
)

GROUP = Group(
    "`ray_env`",
    10,
    SETTINGS,
    "ray_env",
    {"main": "Python, Ray and your packages, identical on every node"},
    scope=Scope.IMAGE | Scope.SLURM_JOB,
    record="EnvSettings",
)
