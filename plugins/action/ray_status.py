"""Asks the head for its nodes, sets them beside the inventory, and writes status.json."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..module_utils._core import shares
from ..plugin_utils._access.cache import Cache
from ..plugin_utils._ansible.action import Action, shown
from ..plugin_utils._commands import outputs, report


class ActionModule(Action):
    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        settings = args["settings"]
        result = self.call("ray_status", settings=settings)
        if result.get("failed"):
            return result
        head = self.vars["inventory_hostname"]
        expected = {}
        for name in dict.fromkeys([head, *args.get("workers", [])]):
            host = self.vars["hostvars"][name]
            address = host.get("rayfleet_address") or result["members"].get(name) or host.get("ansible_host", name)
            expected[name] = {
                "address": address,
                "role": "head" if name == head else "worker",
                "pool": host.get("rayfleet_pool") or host.get("ray_pool") or ("head" if name == head else "workers"),
                "error": result["errors"].get(address),
            }
        nodes = report.merge(result["nodes"], expected)
        scaling = result["scaling"]
        data = {key: value for key, value in scaling.items() if key != "lines"}
        Cache(settings, self._task.check_mode).write_status(
            nodes, events=result["losses"], scaling=data, expiry=result["expiry"]
        )
        # A cloud gives an evicted VM's address to the next one.
        names = {} if "rayfleet_cloud" in self.vars else {host["address"]: name for name, host in expected.items()}
        below = [*report.events(result["losses"], names, scaling), *shares.ending(result["expiry"])]
        return shown("\n".join([report.table(nodes), *outputs.usage(result["folders"]), *below]))
