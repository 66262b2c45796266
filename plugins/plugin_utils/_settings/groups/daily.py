"""The variables of `status`, `connect`, `sync` and `logs`."""

from __future__ import annotations

from typing import Any

from ....module_utils._core import values
from ....module_utils._core.schema import FilePath, Flag, Rule, Size, Texts, Verbatim
from ..definition import ON_MACHINES, Group, Scope, Setting


def _ports(setting: str, value: Any) -> list[int]:
    words = [word for item in values.texts(setting, value) for word in item.strip("[]").replace(",", " ").split()]
    return [values.count(setting, word, 1, 65535) for word in words]


SETTINGS = (
    Setting(
        "ray_all_clusters",
        Flag(),
        "Have `status` list every cluster on the inventory's hosts.",
        False,
        targets=ON_MACHINES,
        commands=("status",),
        instead={"slurm": "Use squeue"},
    ),
    Setting(
        "ray_forward_ports",
        Rule(_ports, "list"),
        "More ports of the head for `connect` to bring to this machine.",
        [],
        targets=(*ON_MACHINES, "kubernetes"),
        commands=("connect",),
        instead={"slurm": "connect brings only the dashboard"},
    ),
    Setting("ray_disconnect", Flag(), "Have `connect` close its tunnel.", False, commands=("connect",)),
    Setting("ray_push", FilePath(), "A file or folder of this machine for `sync` to send.", commands=("sync",)),
    Setting("ray_pull", Verbatim(), "A file or folder of the head for `sync` to fetch.", commands=("sync",)),
    Setting(
        "ray_sync_dest",
        Verbatim(),
        "Where it goes. By default the home of Ray's user for a push, and the current folder for a pull.",
        commands=("sync",),
    ),
    Setting(
        "ray_sync_all",
        Flag(),
        "Sync with every node. A pull then makes a folder for each.",
        False,
        targets=ON_MACHINES,
        commands=("sync",),
        instead={"slurm": "The nodes share a file system"},
    ),
    Setting("ray_sync_exclude", Texts(), "Patterns for rsync's `--exclude`.", [], commands=("sync",)),
    Setting("ray_sync_delete", Flag(), "Delete from `ray_sync_dest` what the source lacks.", False, commands=("sync",)),
    Setting(
        "ray_logs_dest",
        FilePath(),
        "The bundle that `logs` writes, or a folder for it. By default `NAME-logs-TIME.tar.gz` in the current folder.",
        commands=("logs",),
    ),
    Setting("ray_logs_size", Size(2**20), "How much `logs` takes from each host.", "20MiB", commands=("logs",)),
    Setting(
        "ray_logs_follow",
        Verbatim(r"\w[\w.-]*", "Give `autoscaler`, or a file's name, such as gcs_server.out"),
        "Have `logs` show one of the head's logs as it grows: `autoscaler`, or a file in Ray's log folder.",
        commands=("logs",),
    ),
)

GROUP = Group("`status`, `connect`, `sync` and `logs`", 71, SETTINGS, scope=Scope.PER_RUN, record="RunSettings")
