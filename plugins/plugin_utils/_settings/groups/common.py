"""The variables that every role reads."""

from __future__ import annotations

from ....module_utils._core import values
from ....module_utils._core.schema import Choice, Count, FilePath, Name, Rule, Texts, Verbatim
from .. import checks
from ..definition import BUILDING, COMMANDS, ON_MACHINES, Group, Scope, Setting

SETTINGS = (
    Setting(
        "ray_cluster_name",
        Name(),
        "Names the unit, the account and the folders.",
        "ray",
        scope=Scope.SAME_EVERYWHERE | Scope.WHOLE_CLUSTER | Scope.AUTOSCALER,
        commands=COMMANDS,
    ),
    Setting(
        "ray_head_group",
        Verbatim(),
        "The inventory group that holds the head.",
        "ray_head",
        targets=ON_MACHINES,
        commands=COMMANDS,
    ),
    Setting(
        "ray_workers_group",
        Verbatim(),
        "The inventory group that holds the workers.",
        "ray_workers",
        scope=Scope.PER_RUN,
        targets=ON_MACHINES,
        commands=COMMANDS,
    ),
    Setting(
        "ray_head_address",
        Rule(checks.host_and_port),
        "An existing head to join, as HOST or HOST:PORT. Every host becomes a worker.",
        scope=Scope.SAME_EVERYWHERE,
        targets=ON_MACHINES,
        commands=COMMANDS,
    ),
    Setting(
        "ray_service",
        Choice(("systemd", "user", "detached")),
        "`systemd` needs root; `user` runs as the login user, under `systemd --user`; `detached` does so "
        "with no systemd, and is gone after a reboot. "
        "By default a cluster of the controller alone is detached, and any other uses systemd.",
        targets=ON_MACHINES,
        commands=COMMANDS,
        placed=True,
    ),
    Setting(
        "ray_state_dir",
        FilePath(),
        "The controller's cache, by default `~/.rayfleet/NAME`, or `NAME.2` if another cluster of that name has that.",
        scope=Scope.PER_RUN,
        commands=COMMANDS,
        placed=True,
    ),
    Setting(
        "ray_min_workers",
        Count(),
        "Succeed with this many workers, and name the missing. By default all.",
        scope=Scope.PER_RUN,
        targets=(*ON_MACHINES, "kubernetes"),
    ),
    Setting(
        "ray_env_path",
        FilePath(),
        "An existing environment. It gets what it lacks, and keeps what it has.",
        scope=Scope.IMAGE | Scope.SLURM_JOB,
        targets=(*ON_MACHINES, "slurm"),
        commands=COMMANDS,
        instead={"kubernetes": "Build the environment into an image"},
    ),
    Setting(
        "ray_env_vars",
        Rule(values.variables, "dict"),
        "Variables for Ray, its tasks and the setup commands. Never shown.",
        {},
        scope=Scope.SECRET | Scope.SLURM_JOB,
        commands=(*BUILDING, "logs"),
    ),
    Setting(
        "ray_other_variables",
        Texts(),
        "Variables of yours that start with `ray_`; any other is an error.",
        [],
        commands=COMMANDS,
    ),
)

GROUP = Group("Every role", 0, SETTINGS, record="ClusterSettings")
