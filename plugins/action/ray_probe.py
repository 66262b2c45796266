"""Looks at a host before anything is changed on it."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any

from ansible.errors import AnsibleConnectionFailure

from ..module_utils._core import values
from ..module_utils._core.settings import Settings
from ..module_utils._node import probe
from ..module_utils._sharing.turns import Turn
from ..plugin_utils._ansible import host_code, own_turn
from ..plugin_utils._ansible.action import Action
from ..plugin_utils._progress import updates
from ..plugin_utils._settings import resolve
from ..plugin_utils._targets.cloud import first_boot

# These shape the cluster, and are not among a host's settings.
_SECRETS = ("ray_auth_token", "ray_pip_index_url", "ray_conda_channel")
# The run may be the one that adds this controller's key to the head.
_DENIED_SECONDS = 20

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
        if scope == "restart":
            return self._restart(settings, variables, args["give_way"])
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

    def _restart(self, settings: Settings, variables: Mapping[str, str], give_way: bool) -> Mapping[str, Any]:
        turn, host = own_turn.current(), self._task.delegate_to
        # This is worked out first, since a login that is denied leaves the head's key in known_hosts too.
        booting = first_boot.seconds_left(self.vars["ansible_delegated_vars"][host]) if turn and host else 0
        if give_way:
            time.sleep(first_boot.HEAD_START_SECONDS)
        try:
            return own_turn.keep_on_head(self, turn, self.call(probe.refuse_busy_restart, settings, variables, turn))
        except AnsibleConnectionFailure:
            if give_way or not booting or settings["force"]:
                raise
            said = f"Waiting up to {booting:.0f} s for the new head, at which another run may be at work."
            updates.waiting(f"{said} --force does not wait.", lambda text: self._display.display(text.strip()))
            if first_boot.await_login(self, booting, _DENIED_SECONDS) is not None:
                raise
        return self._restart(settings, variables, give_way=True)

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
