"""Python, Ray and the packages."""

from __future__ import annotations

from ....module_utils._core import values, versions
from .. import checks
from ..definition import ON_MACHINES, Group, Setting

SETTINGS = (
    Setting(
        "ray_version", checks.ray_version, f"By default {versions.RAY} for a new cluster, which then keeps its version."
    ),
    Setting(
        "ray_python_version",
        checks.python_version,
        "A Python to install from conda-forge, such as `'3.12'`. "
        "By default the hosts' own, if they agree and Ray runs on it.",
    ),
    Setting("ray_pip_packages", checks.packages, "Requirements to install beside `ray[default]`.", [], "list"),
    Setting(
        "ray_pip_index_url",
        checks.url,
        "The package index. By default, that of uv's or pip's settings on the host.",
        secret=True,
    ),
    Setting(
        "ray_wheel_dir",
        values.text,
        "A folder of wheels, on the hosts or the controller, to use in place of an index.",
        type="path",
        targets=(*ON_MACHINES, "slurm"),
    ),
    Setting("ray_conda_channel", checks.url, "A mirror of conda-forge.", secret=True, targets=(*ON_MACHINES, "slurm")),
    Setting(
        "ray_setup_commands",
        values.texts,
        "Bash commands, run after the install and again when they change.",
        [],
        "list",
    ),
)

GROUP = Group(
    "`ray_env`",
    10,
    SETTINGS,
    "ray_env",
    {"main": "Python, Ray and your packages, identical on every node"},
    record="EnvSettings",
)
