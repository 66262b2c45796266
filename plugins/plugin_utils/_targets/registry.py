"""Chooses a task's target. To add one, implement _commands.target.Target and name it here."""

from __future__ import annotations

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from .._ansible.remote_action import RemoteAction
from .._commands.target import Target
from .hosts import HostsTarget

# A scheduler's code and libraries are imported only when it is used. HostsTarget is imported above, before Ansible
# forks a worker for each host.
_SCHEDULERS = {
    "slurm": (".slurm.target", "SlurmTarget"),
    "kubernetes": (".kubernetes.target", "KubernetesTarget"),
}


def target_of(action: RemoteAction, args: Mapping[str, Any]) -> Target:
    """The target that the task names, or else that of the inventory."""
    name = args["target"] or action.vars.get("rayfleet_scheduler", "hosts")
    if name == "hosts":
        return HostsTarget(action, args)
    module, attribute = _SCHEDULERS[name]
    scheduler: type[Target] = getattr(import_module(module, __package__), attribute)
    return scheduler(action, args)
