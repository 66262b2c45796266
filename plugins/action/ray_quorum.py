"""Ends the run if too many hosts have failed to go on; otherwise says in what order nodes start."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..module_utils._core.values import InputError, listed
from ..plugin_utils._ansible.action import Action
from ..plugin_utils._planning import cluster_plan, rollout


class ActionModule(Action):
    _requires_connection = False

    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        own = self.vars["__ray"]
        min_workers = own["settings"]["min_workers"] if args.get("workers") else 0
        if problem := cluster_plan.shortfall(own["head"], self.vars["__ray_plan"]["workers"], self.lost(), min_workers):
            raise InputError(f"{problem} The other nodes were left as they are.")
        if broken := [host for host in args.get("restarted") or [] if host in self.lost()]:
            raise InputError(
                f"{listed(broken)} did not come back with the new settings, so no further worker was restarted. "
                "Mend that and rerun, or rerun with the old settings."
            )
        if not args.get("batches"):
            return {}
        needs = {host: result.get("need", "") for host, result in self.registered("__ray_node").items()}
        size, durable = own["settings"]["batch_size"], bool(own["settings"]["redis"])
        return {"batches": rollout.batches(own["head"], needs, size, durable)}
