"""Installs or removes the eviction watcher."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..module_utils._node import eviction
from ..plugin_utils._ansible.action import Action


class ActionModule(Action):
    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        return self.call(eviction.ensure, args["settings"], self.changes)
