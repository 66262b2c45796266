"""The variables that every role reads."""

from __future__ import annotations

from functools import partial

from ....module_utils._core import values
from .. import checks
from ..definition import BUILDING, COMMANDS, ON_MACHINES, Group, Setting

SETTINGS = (
    Setting("ray_cluster_name", values.name, "Names the unit, the account and the folders.", "ray", commands=COMMANDS),
    Setting(
        "ray_head_group",
        values.text,
        "The inventory group that holds the head.",
        "ray_head",
        targets=ON_MACHINES,
        commands=COMMANDS,
    ),
    Setting(
        "ray_workers_group",
        values.text,
        "The inventory group that holds the workers.",
        "ray_workers",
        targets=ON_MACHINES,
        commands=COMMANDS,
    ),
    Setting(
        "ray_head_address",
        checks.host_and_port,
        "An existing head to join, as HOST or HOST:PORT. Every host becomes a worker.",
        targets=ON_MACHINES,
        commands=COMMANDS,
    ),
    Setting(
        "ray_service",
        partial(values.choice, choices=("systemd", "user", "detached")),
        "`systemd` needs root; `user` runs as the login user, under `systemd --user`; `detached` does so "
        "with no systemd, and is gone after a reboot. "
        "By default a cluster of the controller alone is detached, and any other uses systemd.",
        targets=ON_MACHINES,
        commands=COMMANDS,
    ),
    Setting(
        "ray_state_dir",
        values.text,
        "The controller's cache, by default `~/.rayfleet/NAME`, or `NAME.2` if another cluster of that name has that.",
        type="path",
        per_run=True,
        commands=COMMANDS,
    ),
    Setting(
        "ray_min_workers",
        values.count,
        "Succeed with this many workers, and name the missing. By default all.",
        type="int",
        per_run=True,
        targets=(*ON_MACHINES, "kubernetes"),
    ),
    Setting(
        "ray_env_path",
        values.text,
        "An existing environment. It gets what it lacks, and keeps what it has.",
        type="path",
        targets=(*ON_MACHINES, "slurm"),
        commands=COMMANDS,
    ),
    Setting(
        "ray_env_vars",
        values.variables,
        "Variables for Ray, its tasks and the setup commands. Never shown.",
        {},
        "dict",
        True,
        commands=(*BUILDING, "logs"),
    ),
    Setting(
        "ray_other_variables",
        values.texts,
        "Variables of yours that start with `ray_`; any other is an error.",
        [],
        "list",
        commands=COMMANDS,
    ),
)

GROUP = Group("Every role", 0, SETTINGS, record="ClusterSettings")
