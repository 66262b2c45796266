"""The eviction watcher."""

from __future__ import annotations

from ....module_utils._core import providers
from ....module_utils._core.schema import Choice, Count, Flag, Texts, Verbatim
from ..definition import ON_MACHINES, Group, Scope, Setting

SETTINGS = (
    Setting(
        "ray_eviction_watch",
        Flag(),
        "Drain a node when its host is about to go. On by default on a cloud, and wherever this role is applied.",
    ),
    Setting(
        "ray_eviction_source",
        Choice((*providers.TITLES, "command")),
        "Whose notices to follow besides those of the `evict` command. By default the host's firmware tells.",
    ),
    Setting(
        "ray_eviction_hooks",
        Texts(),
        "Bash commands to run at a notice, in order.",
        [],
        scope=Scope.SLURM_JOB,
        targets=(*ON_MACHINES, "slurm"),
    ),
    Setting(
        "ray_eviction_hook_seconds",
        Count(1),
        "Seconds that the hooks get in all. By default, and at most, until the deadline.",
        scope=Scope.SLURM_JOB,
        targets=(*ON_MACHINES, "slurm"),
    ),
    Setting(
        "ray_eviction_notice_seconds",
        Count(1),
        "Seconds that a GCP VM has once it is preempted, which GCP does not tell it. "
        "By default 120 for the VMs that rayfleet makes, and 30 for others.",
    ),
    Setting(
        "ray_eviction_unit",
        Verbatim(r"\w[\w.:@-]*", "Give a systemd unit's name, such as ray.service"),
        "The unit of a Ray that rayfleet did not install. It is stopped once drained, and started after a cancel.",
    ),
    Setting(
        "ray_eviction_metadata_url",
        Verbatim(r"http://[\w.-]+(:[0-9]+)?/?", "Give http://HOST or http://HOST:PORT"),
        "Where the metadata service is, if not at the cloud's usual address.",
    ),
)

GROUP = Group(
    "`ray_eviction`",
    30,
    SETTINGS,
    "ray_eviction",
    {"main": "Turn a cloud's notice into a drain of Ray"},
    targets=ON_MACHINES,
    instead={"slurm": "A job always gets Slurm's notices; see the key notice_seconds"},
    record="EvictionSettings",
)
