"""Chooses the ports that each host tries for `doctor`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..plugin_utils._ansible.remote_action import RemoteAction
from ..plugin_utils._commands import diagnosis


class ActionModule(RemoteAction):
    _requires_connection = False

    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        return {"ports": diagnosis.ports_to_try(self.gathered(args["checkups"]))}
