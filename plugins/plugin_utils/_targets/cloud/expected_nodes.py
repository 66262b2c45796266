"""The nodes that a cloud cluster's proof expects, and those that the cloud takes away meanwhile."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from ....module_utils._cloud import provider
from ....module_utils._cloud.model import PENDING, RUNNING, CloudError
from ....module_utils._node.join_reports import WAS_EVICTED, is_evicted
from ..._ansible.action import Action
from ..._commands import report
from . import pool_settings

_LISTING_SECONDS = 25


class CloudNodes:
    def __init__(
        self,
        action: Action,
        head: str,
        pools: Mapping[str, Any],
        existing: Collection[str],
        outdated: Collection[str],
        deleted: Collection[str],
        reconfigured_var: str,
    ) -> None:
        """The arguments are the suboptions of the module ray_proof's option `cloud`."""
        hostvars, self._cloud = action.vars["hostvars"], action.vars["rayfleet_cloud"]
        plans = pool_settings.plans(action._task, action._templar, self._cloud)
        older, repair, without = set(existing), set(outdated), set(deleted)
        self._pools = pools
        self._listed = time.monotonic()
        self.nodes = {head: report.expected(plans["head"]["settings"], hostvars[head]["rayfleet_address"])}
        for name, (address, pool) in pool_settings.workers(action._task).items():
            if name not in without:
                node = report.expected(plans[pool]["settings"], address)
                self.nodes[name] = {**node, "joins": True, "repaired": name in repair, "older": name in older}
                self.nodes[name]["cloud_pool"] = pool
        self.failed = [name for name in self.nodes if name in repair and not hostvars[name].get(reconfigured_var)]

    def _present(self) -> set[str]:
        found = provider.load(self._cloud["provider"])
        vms = found.connect(found.spec.parse(self._cloud["cluster"])).vms()
        return {vm.name for vm in vms if vm.state in (PENDING, RUNNING)}

    def gone(self, names: Iterable[str], at_once: bool = False) -> dict[str, str]:
        """An error for each of these workers whose VM is no more. Unless `at_once`, the cloud is asked now and then."""
        workers = [name for name in names if self.nodes[name].get("joins")]
        if workers and (at_once or time.monotonic() - self._listed > _LISTING_SECONDS):
            self._listed = time.monotonic()
            with contextlib.suppress(CloudError):
                return dict.fromkeys(set(workers) - self._present(), WAS_EVICTED)
        return {}

    def excuse(self, errors: dict[str, str], listed: Iterable[Mapping[str, Any]]) -> list[str]:
        """Take out of `nodes` and `errors` the evicted workers that this run found, and that the head looks after."""
        errors.update(self.gone(errors, at_once=True))
        # A worker may have got its eviction notice during the proof, or while this run was reconfiguring it.
        going = {node["address"] for node in listed if is_evicted(node)}
        older = [name for name in errors if self.nodes[name].get("older")]
        errors.update({name: WAS_EVICTED for name in older if self.nodes[name]["address"] in going})
        lines = []
        for name in [name for name, error in errors.items() if error == WAS_EVICTED]:
            node = self.nodes[name]
            if node["older"] and self._pools.get(node["cloud_pool"], {}).get("scaler") == "ray":
                del errors[name], self.nodes[name]
                lines.append(f"{name} was evicted during this run. The autoscaler replaces it as needed.")
            else:
                errors[name] += " Rerun to replace it."
        return lines
