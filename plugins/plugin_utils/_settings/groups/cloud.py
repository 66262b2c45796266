"""The variables of a run on a cloud."""

from __future__ import annotations

from ....module_utils._core.schema import Flag
from ..definition import COMMANDS, ON_MACHINES, Group, Scope, Setting

SETTINGS = (
    Setting(
        "ray_allow_replace",
        Flag(),
        "Allow a change that replaces VMs, and so ends their work.",
        False,
        targets=("cloud", "kubernetes"),
        commands=("up",),
    ),
    Setting(
        "ray_take_over",
        Flag(),
        "Allow work on somebody else's cluster: on hosts, one with another owner; on a cloud, one that does "
        "not list your SSH key.",
        False,
        targets=(*ON_MACHINES, "kubernetes"),
        commands=COMMANDS,
        record="ClusterSettings",
    ),
)

GROUP = Group("Clouds", 60, SETTINGS, scope=Scope.PER_RUN, record="RunSettings")
