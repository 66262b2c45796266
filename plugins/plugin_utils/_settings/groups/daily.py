"""The variables of `status`, `connect`, `sync` and `logs`."""

from __future__ import annotations

from functools import partial
from typing import Any

from ....module_utils._core import values
from .. import checks
from ..definition import ON_MACHINES, Group, Setting

_OneRun = partial(Setting, per_run=True)


def _ports(setting: str, value: Any) -> list[int]:
    words = [word for item in values.texts(setting, value) for word in item.strip("[]").replace(",", " ").split()]
    return [values.count(setting, word, 1, 65535) for word in words]


def _log_name(setting: str, value: Any) -> str:
    return checks.matching(setting, value, r"\w[\w.-]*", "Give `autoscaler`, or a file's name, such as gcs_server.out")


SETTINGS = (
    _OneRun(
        "ray_all_clusters",
        values.flag,
        "Have `status` list every cluster on the inventory's hosts.",
        False,
        "bool",
        targets=ON_MACHINES,
        commands=("status",),
    ),
    _OneRun(
        "ray_forward_ports",
        _ports,
        "More ports of the head for `connect` to bring to this machine.",
        [],
        "raw",
        targets=(*ON_MACHINES, "kubernetes"),
        commands=("connect",),
    ),
    _OneRun("ray_disconnect", values.flag, "Have `connect` close its tunnel.", False, "bool", commands=("connect",)),
    _OneRun(
        "ray_push", values.text, "A file or folder of this machine for `sync` to send.", type="path", commands=("sync",)
    ),
    _OneRun("ray_pull", values.text, "A file or folder of the head for `sync` to fetch.", commands=("sync",)),
    _OneRun(
        "ray_sync_dest",
        values.text,
        "Where it goes. By default the home of Ray's user for a push, and the current folder for a pull.",
        commands=("sync",),
    ),
    _OneRun(
        "ray_sync_all",
        values.flag,
        "Sync with every node. A pull then makes a folder for each.",
        False,
        "bool",
        targets=ON_MACHINES,
        commands=("sync",),
    ),
    _OneRun("ray_sync_exclude", values.texts, "Patterns for rsync's `--exclude`.", [], "list", commands=("sync",)),
    _OneRun(
        "ray_sync_delete",
        values.flag,
        "Delete from `ray_sync_dest` what the source lacks.",
        False,
        "bool",
        commands=("sync",),
    ),
    _OneRun(
        "ray_logs_dest",
        values.text,
        "The bundle that `logs` writes, or a folder for it. By default `NAME-logs-TIME.tar.gz` in the current folder.",
        type="path",
        commands=("logs",),
    ),
    _OneRun(
        "ray_logs_size",
        partial(values.size, low=2**20),
        "How much `logs` takes from each host.",
        "20MiB",
        "raw",
        commands=("logs",),
    ),
    _OneRun(
        "ray_logs_follow",
        _log_name,
        "Have `logs` show one of the head's logs as it grows: `autoscaler`, or a file in Ray's log folder.",
        commands=("logs",),
    ),
)

GROUP = Group("`status`, `connect`, `sync` and `logs`", 71, SETTINGS, record="RunSettings")
