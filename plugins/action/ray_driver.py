"""Tells the host which machine the controller is, so that it is not rebooted under any address, and who made it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..module_utils._image import identity
from ..plugin_utils._ansible.action import Action


class ActionModule(Action):
    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        # Every host of a cloud's inventory has the first, and only the cluster's own VMs have the second.
        is_ours = "rayfleet_cloud" in self.vars and "rayfleet_address" in self.vars
        return self.call("ray_driver", **args, controller=identity.of_this_machine(), is_ours=is_ours)
