"""Gathers from one host what `status`, `logs` or `doctor` needs from all of them."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any

from ..module_utils._core.settings import Settings
from ..module_utils._core.values import InputError
from ..module_utils._diagnostics import checkup, logs
from ..module_utils._sharing import tenants
from ..plugin_utils._ansible.remote_action import RemoteAction
from ..plugin_utils._commands import log_bundle
from ..plugin_utils._settings import resolve


class ActionModule(RemoteAction):
    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        if args["gather"] == "clusters":
            return {"info": self.ask(tenants.overview)}
        if args["gather"] != "ports" and not args["settings"]:
            raise InputError(f"gather is {args['gather']!r}, and settings is unset. Give the result of ray_settings.")
        if args["gather"] == "logs":
            return self._logs(args["settings"])
        before = time.time()
        if args["gather"] == "ports":
            info = self.try_ask(checkup.try_ports, args["ports"])
        else:
            host = self.vars["hostvars"][self.vars["inventory_hostname"]]
            ssh_address = host.get("rayfleet_address") or host.get("ansible_host") or host["inventory_hostname"]
            info = self.try_ask(checkup.measure, args["settings"], ssh_address)
        # The controller's time before and after the host's own readings bounds the offset of its clock.
        return {"info": {**info, "clock": [before, *info.get("clock", ()), time.time()]}}

    def _logs(self, settings: Settings) -> dict[str, Any]:
        # A bundle that cannot be written is refused before any log is fetched.
        log_bundle.destination(settings["logs_dest"], settings["cluster_name"])
        if self._task.check_mode:
            return {}
        answer = self.try_ask(logs.of_this_node, settings)
        return {"info": {"file": str(log_bundle.spool(answer, resolve.read(self.vars, self._templar)))}}
