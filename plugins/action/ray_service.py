"""Starts or restarts a node, or drains and stops it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..module_utils._node import service
from ..plugin_utils._ansible.action import Action


class ActionModule(Action):
    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        if args["state"] == "stopped":
            return self.call(service.drain, args["settings"], self.changes)
        return self.call(service.start, args["settings"], self.changes, args["head_ports"])
