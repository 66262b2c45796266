"""Writes a node. A cluster that is to end by itself also gets the code that removes it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..plugin_utils._ansible import host_code
from ..plugin_utils._ansible.action import Action


class ActionModule(Action):
    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        remover = host_code.closure("_calls.ray_expire") if args["cluster"].get("expiry") else None
        return self.call("ray_node", **args, remover=remover)
