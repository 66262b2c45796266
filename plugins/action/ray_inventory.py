"""Refuses an inventory or a limit under which a playbook's plays would match no host, and so exit 0."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from ..module_utils._core import values
from ..module_utils._core.values import InputError
from ..plugin_utils import _limit
from ..plugin_utils._action import Action

# The other commands also serve workers that join an existing head, and a cloud that has no VMs.
_NEED_A_HEAD = ("status", "connect", "submit", "sync", "logs")
_NEED_NO_CLUSTER = ("bake", "convert")


class ActionModule(Action):
    _requires_connection = False

    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        command, groups = args["command"], self.vars["groups"]
        if command not in _NEED_NO_CLUSTER and _limit.GATEWAY_GROUP not in groups:
            self._require_nodes(command, groups)
        if limit := self.vars.get("ansible_limit"):
            all_clusters = values.flag("ray_all_clusters", self._variable("ray_all_clusters") or False)
            _limit.check(command, limit, set(self.vars["ansible_play_hosts_all"]), groups, all_clusters)
        return {}

    def _variable(self, name: str) -> Any:
        return self._templar.resolve_variable_expression(name) if name in self.vars else None

    def _require_nodes(self, command: str, groups: Mapping[str, list[str]]) -> None:
        if _limit.CLOUD_GROUP in groups:
            if command in _NEED_A_HEAD and not groups["ray_head"]:
                raise InputError("No head: the group ray_head is empty or missing. Run site.yml first.")
            return
        if not groups["all"]:
            raise InputError("The inventory has no hosts, or could not be read. Check -i, and any warning above.")
        if not groups.get("ray_head") and (command in _NEED_A_HEAD or not groups.get("ray_workers")):
            raise InputError(
                "No head: the group ray_head is empty or missing. Put one host in it, the others in ray_workers."
            )
        alike = [name for name in groups if groups[name] and re.search("wo?r?o?ker", name)]
        if "ray_workers" not in groups and alike:
            raise InputError(
                f"The inventory has the group {alike[0]} and no ray_workers. Rename it, make it a child of "
                "ray_workers, or add an empty ray_workers for a cluster of the head alone."
            )
