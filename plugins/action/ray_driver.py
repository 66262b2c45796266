"""Installs the GPU driver, and tells the host whether it may be rebooted for that."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..module_utils._driver.from_controller import ensure_driver
from ..module_utils._image import identity
from ..plugin_utils._ansible.action import Action


class ActionModule(Action):
    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        # Every host of a cloud's inventory has the first, and only the cluster's own VMs have the second.
        is_ours = "rayfleet_cloud" in self.vars and "rayfleet_address" in self.vars
        controller = identity.of_this_machine()
        return self.call(ensure_driver, args["settings"], controller, self.is_local, is_ours, self.changes)
