"""Installs a node's environment."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..module_utils._env import ensure
from ..plugin_utils._ansible.action import Action


class ActionModule(Action):
    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        sources = args["index_url"], args["conda_channel"], args["login"]
        return self.call(ensure.install, args["settings"], args["lock"], args["ray_version"], self.changes, *sources)
