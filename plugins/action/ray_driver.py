"""Installs the GPU driver, and tells the host whether it may be rebooted for that."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..module_utils._driver.ensure import ensure
from ..module_utils._system.system import this_machine
from ..plugin_utils._ansible.action import Action


class ActionModule(Action):
    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        # Every host of a cloud's inventory has the first, and only the cluster's own VMs have the second.
        is_ours = "rayfleet_cloud" in self.vars and "rayfleet_address" in self.vars
        return self.call(ensure, args["settings"], self.changes, self.is_local, is_ours, this_machine())
