"""Runs the guard for running work on the inventory's target."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..module_utils._ray.guard import Disruption
from ..plugin_utils._ansible.no_room import WithoutRoom
from ..plugin_utils._ansible.remote_action import RemoteAction
from ..plugin_utils._commands import guard
from ..plugin_utils._targets.registry import target_of


class ActionModule(WithoutRoom, RemoteAction):
    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        return target_of(self, args).run(guard.run, Disruption(**args["disruption"]))
