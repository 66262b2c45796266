"""The eviction watcher."""

from __future__ import annotations

from functools import partial

from ....module_utils._core import values
from .. import checks
from ..definition import ON_MACHINES, Group, Setting

SETTINGS = (
    Setting(
        "ray_eviction_watch",
        values.flag,
        "Drain a node when its host is about to go. On by default on a cloud, and wherever this role is applied.",
        type="bool",
    ),
    Setting(
        "ray_eviction_source",
        partial(values.choice, choices=("azure", "gcp", "command")),
        "Whose notices to follow besides those of the `evict` command. By default the host's firmware tells.",
    ),
    Setting(
        "ray_eviction_hooks",
        values.texts,
        "Bash commands to run at a notice, in order.",
        [],
        "list",
        targets=(*ON_MACHINES, "slurm"),
    ),
    Setting(
        "ray_eviction_hook_seconds",
        partial(values.count, low=1),
        "Seconds that the hooks get in all. By default, and at most, until the deadline.",
        type="int",
        targets=(*ON_MACHINES, "slurm"),
    ),
    Setting(
        "ray_eviction_notice_seconds",
        partial(values.count, low=1),
        "Seconds that a GCP VM has once it is preempted, which GCP does not tell it. "
        "By default 120 for the VMs that rayfleet makes, and 30 for others.",
        type="int",
    ),
    Setting(
        "ray_eviction_unit",
        partial(checks.matching, pattern=r"\w[\w.:@-]*", fix="Give a systemd unit's name, such as ray.service"),
        "The unit of a Ray that rayfleet did not install. It is stopped once drained, and started after a cancel.",
    ),
    Setting(
        "ray_eviction_metadata_url",
        partial(checks.matching, pattern=r"http://[\w.-]+(:[0-9]+)?/?", fix="Give http://HOST or http://HOST:PORT"),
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
    record="EvictionSettings",
)
