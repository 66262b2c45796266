"""Takes a cluster off a host, also off one whose disk is full."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..plugin_utils._ansible.no_room import WithoutRoom


class ActionModule(WithoutRoom):
    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        return self.call("ray_remove", settings=args["settings"], heads=args["heads"] or [])
