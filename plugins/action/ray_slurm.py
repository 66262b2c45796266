"""Submits or cancels the Slurm job that is a cluster."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..plugin_utils._ansible.remote_action import RemoteAction
from ..plugin_utils._targets.slurm import lifecycle
from ..plugin_utils._targets.slurm.target import SlurmTarget


class ActionModule(RemoteAction):
    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        return SlurmTarget(self, args).run(lifecycle.up if args["state"] == "present" else lifecycle.down)
