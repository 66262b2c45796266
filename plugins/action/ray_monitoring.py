"""Writes or removes the files for Prometheus and Grafana."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..module_utils._monitoring import files
from ..plugin_utils._ansible.action import Action


class ActionModule(Action):
    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        if not args["head"]:
            return self.call(files.remove, args["settings"], self.changes)
        return self.call(files.write, args["settings"], args["head"], args["on_head"], self.changes)
