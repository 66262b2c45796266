"""The variables of a run on a cloud."""

from __future__ import annotations

from ....module_utils._core import values
from ..definition import COMMANDS, ON_MACHINES, Group, Setting

SETTINGS = (
    Setting(
        "ray_allow_replace",
        values.flag,
        "The go-ahead for a change that replaces VMs, and so ends their work.",
        False,
        "bool",
        per_run=True,
        targets=("cloud", "kubernetes"),
        commands=("up",),
    ),
    Setting(
        "ray_take_over",
        values.flag,
        "The go-ahead to work on somebody else's cluster: on hosts, one with another owner; on a cloud, one that does "
        "not list your SSH key.",
        False,
        "bool",
        per_run=True,
        targets=(*ON_MACHINES, "kubernetes"),
        commands=COMMANDS,
    ),
)

GROUP = Group("Clouds", 60, SETTINGS, record="RunSettings")
