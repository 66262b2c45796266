"""Runs the setup commands that a host has not run yet."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..module_utils._core import values
from ..module_utils._env import setup
from ..plugin_utils._ansible.action import Action


class ActionModule(Action):
    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        variables = values.variables("ray_env_vars", args["env_vars"])
        return self.call(
            setup.run_pending, args["settings"], variables, self.changes, args["python"], args["index_url"]
        )
