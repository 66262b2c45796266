"""Names the workers of a cloud cluster that the controller must log in to."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..plugin_utils._ansible.action import Action
from ..plugin_utils._targets.cloud import pool_settings


class ActionModule(Action):
    _requires_connection = False

    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        hostvars, groups = self.vars["hostvars"], self.vars["groups"]
        surplus = set(args["surplus"])
        drain = [name for name, (address, _) in pool_settings.workers(self._task).items() if address in surplus]
        stale = [host for head in groups["ray_head"] for host in hostvars[head]["__ray_join"]["repair"]]
        return {"drain": drain, "repair": sorted(set(stale) & set(groups["ray_workers"]) - set(drain))}
