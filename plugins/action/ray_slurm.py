"""Does one playbook's work on a Slurm cluster's login node."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..module_utils._core import values
from ..plugin_utils._ansible.remote_action import RemoteAction
from ..plugin_utils._targets.slurm import commands, lifecycle
from ..plugin_utils._targets.slurm.login import Login

_STEPS = {
    step.__name__: step
    for step in (
        lifecycle.up,
        lifecycle.down,
        commands.status,
        commands.doctor,
        commands.connect,
        commands.reach,
        commands.logs,
        commands.sync,
    )
}


class ActionModule(RemoteAction):
    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        return _STEPS[values.choice("step", args.get("step", "up"), _STEPS)](Login(self))
