"""Runs a module that has no work on the controller. meta/runtime.yml routes those here."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..plugin_utils._ansible.action import Action


class ActionModule(Action):
    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        return self.call(
            str(self._task.action).rpartition(".")[2],
            **{name: value for name, value in args.items() if value is not None or name == "lock"},
        )
