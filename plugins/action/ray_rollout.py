"""Ends the run if too many hosts have failed, and otherwise says in what order the nodes start."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..module_utils._core.values import InputError, listed
from ..plugin_utils._ansible.action import Action
from ..plugin_utils._planning import cluster_plan, rollout


class ActionModule(Action):
    _requires_connection = False

    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        settings, plan, lost = args["settings"], args["plan"], self.lost()
        min_workers = settings["min_workers"] if args["require_workers"] else 0
        if problem := cluster_plan.shortfall(plan["head"], plan["workers"], lost, min_workers):
            raise InputError(f"{problem} The other nodes were left as they are.")
        restarted = [host for batch in args["earlier_batches"] if batch["restart"] for host in batch["hosts"]]
        if broken := [host for host in restarted if host in lost]:
            raise InputError(
                f"{listed(broken)} did not come back with the new settings, so no further worker was restarted. "
                "Fix the error and run again, or run again with the old settings."
            )
        if not args["nodes_var"]:
            return {}
        needs = {host: node["need"] for host, node in self.registered(args["nodes_var"]).items()}
        return {"batches": rollout.batches(plan["head"], needs, settings["batch_size"], bool(settings["redis"]))}
