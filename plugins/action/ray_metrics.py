"""Asks the head for what Prometheus and Grafana need."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..module_utils._monitoring import head
from ..plugin_utils._ansible.action import Action


class ActionModule(Action):
    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        return self.call(head.look, args["settings"], args["content"])
