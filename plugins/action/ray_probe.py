"""Looks at a host before anything is changed on it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..module_utils._core import values
from ..module_utils._node import probe
from ..plugin_utils._ansible.action import Action
from ..plugin_utils._settings import resolve


class ActionModule(Action):
    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        scope, settings = args["scope"], args["settings"]
        variables = values.variables("ray_env_vars", args["env_vars"])
        if scope == "peer":
            return self._peer()
        if not settings:
            raise values.InputError(f"settings is missing, and the scope {scope} needs it.")
        if scope == "head":
            return self.call(probe.look_at_head, settings, args["check_token"], self.changes)
        if scope == "restart":
            return self.call(probe.refuse_busy_restart, settings, variables)
        if scope == "release":
            return self.call(probe.release, settings)
        port = int(self.variable("ansible_port") or 22)
        return self.call(
            probe.look,
            settings,
            for_node=scope == "node",
            ssh={"address": _ssh_address(self.vars, self._templar), "port": port},
            variables=variables,
            check=self.changes.check,
            index_url=args["index_url"],
        )

    def _peer(self) -> Mapping[str, Any]:
        """The task's delegate has not read its settings in this run, so they come from its own variables."""
        host = self._task.delegate_to
        variables = self.vars["ansible_delegated_vars"][host] if host else self.vars
        templar = self._templar.copy_with_new_env(available_variables=variables)
        settings = resolve.place(resolve.parse(resolve.read(variables, templar)), is_head=False, embedded=False)
        return self.call(probe.look_at_peer, settings, _ssh_address(variables, templar))


def _ssh_address(variables: Mapping[str, Any], templar: Any) -> str:
    name = next(name for name in ("rayfleet_address", "ansible_host", "inventory_hostname") if name in variables)
    return str(templar.resolve_variable_expression(name))
