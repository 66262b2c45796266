"""Runs `doctor` on the inventory's target."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..plugin_utils._ansible.remote_action import RemoteAction
from ..plugin_utils._commands import diagnosis, doctor
from ..plugin_utils._targets.registry import target_of


class ActionModule(RemoteAction):
    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        if args["plan_ports"]:
            return {"ports": diagnosis.ports_to_try(self.gathered(args["checkups"]))}
        quota = self.vars["hostvars"]["localhost"].get(args["quota"]) if args["quota"] else None
        return target_of(self, args).run(doctor.run, quota)
