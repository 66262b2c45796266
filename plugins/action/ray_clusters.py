"""Asks a host for all its clusters, or lists what the hosts have answered."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..module_utils._system.changes import to_json
from ..plugin_utils._access.cache import Cache
from ..plugin_utils._ansible.action import Action, shown
from ..plugin_utils._commands import report


class ActionModule(Action):
    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        if not args.get("gathered"):
            return self.call("ray_clusters")
        answers = self.registered(args["gathered"])
        hosts = {name: {key: answer[key] for key in ("clusters", "capacity")} for name, answer in answers.items()}
        Cache(self.vars["__ray"]["settings"], self._task.check_mode).write("clusters.json", to_json({"hosts": hosts}))
        return shown(report.tenants(hosts))
