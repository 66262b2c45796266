"""Looks at a host before anything is changed on it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ansible.errors import AnsibleConnectionFailure

from ..module_utils._core import values
from ..module_utils._core.settings import Settings
from ..module_utils._node import probe
from ..module_utils._sharing import turns
from ..module_utils._sharing.turns import Turn
from ..plugin_utils._ansible import host_code, own_turn
from ..plugin_utils._ansible.action import Action
from ..plugin_utils._settings import resolve

# These shape the cluster, and are not among a host's settings.
_SECRETS = ("ray_auth_token", "ray_pip_index_url", "ray_conda_channel")

host_code.for_call(probe.__name__)


class ActionModule(Action):
    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        scope, settings = args["scope"], args["settings"]
        variables = values.variables("ray_env_vars", args["env_vars"])
        if scope == "peer":
            return self._peer()
        if not settings:
            raise values.InputError(f"settings is missing, and the scope {scope} needs it.")
        if scope == "head":
            # Under `serial` and on a cloud, an earlier batch or play has taken the turn.
            if not own_turn.current() and (turn := self._turn(args["settings_var"], variables)):
                found = self.call(probe.look_at_head_in_turn, settings, turn, self.changes)
                return own_turn.keep_on_head(self, turn, found)
            return self.call(probe.look_at_head, settings, args["check_token"], self.changes)
        if scope == "turn":
            return self._only_turn(settings, self._turn(args["settings_var"], variables))
        if scope == "restart":
            turn = own_turn.current()
            return own_turn.keep_on_head(self, turn, self.call(probe.refuse_busy_restart, settings, variables, turn))
        if scope == "release":
            return self.call(probe.release, settings)
        ssh = {"address": _ssh_address(self.vars, self._templar), "port": int(self.variable("ansible_port") or 22)}
        if settings["role"] == "head" and (turn := self._turn(args["settings_var"], variables)):
            found = self.call(probe.look_in_turn, settings, turn, scope == "node", ssh, variables, args["index_url"])
            return own_turn.keep_on_head(self, turn, found)
        return self.call(
            probe.look,
            settings,
            for_node=scope == "node",
            ssh=ssh,
            variables=variables,
            check=self.changes.check,
            index_url=args["index_url"],
        )

    def _only_turn(self, settings: Settings, turn: Turn | None) -> Mapping[str, Any]:
        """A worker's driver needs nothing from the head, so it is installed also while that is down."""
        if not turn or own_turn.current():
            return {}
        try:
            return own_turn.keep_on_head(self, turn, self.call(turns.take_on_head, settings, turn))
        except AnsibleConnectionFailure:
            self._display.warning("The head cannot be reached, so other runs are not kept from changing these hosts.")
            return {}

    def _turn(self, settings_var: str | None, variables: Mapping[str, str]) -> Turn | None:
        """On a cloud, the run has taken its turn on the controller already."""
        if "rayfleet_cloud" in self.vars:
            return own_turn.current()
        if self.changes.check or not settings_var:
            return None
        # The roles that only prepare a host also serve playbooks that do not bring up a cluster.
        if not self.vars[settings_var]["for_node"]:
            return None
        nodes = {host: result["settings"] for host, result in self.registered(settings_var).items()}
        return own_turn.for_up(nodes, [variables, *map(self.variable, _SECRETS)])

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
