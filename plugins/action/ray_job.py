"""Runs `submit` on the inventory's target."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..plugin_utils._ansible.remote_action import RemoteAction
from ..plugin_utils._commands import submit
from ..plugin_utils._targets.registry import target_of


class ActionModule(RemoteAction):
    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        return target_of(self, args).run(
            submit.run, args["entrypoint"], args["runtime_env"], args["stream"], args["secrets"]
        )
