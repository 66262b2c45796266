"""What our action plugins have in common."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, ParamSpec

from ansible import constants
from ansible.plugins.action import ActionBase

from ...module_utils._core import values
from ...module_utils._core.values import InputError
from ...module_utils._system import proxy
from ...module_utils._system.changes import Changes
from . import host_code, interrupts, mac_proxies, options

P = ParamSpec("P")
HostFunction = Callable[P, Mapping[str, Any] | None]

# Ansible imports this file before it forks a worker for one of our tasks.
mac_proxies.ask_in_a_new_process()


class Action(ActionBase):
    """Subclasses implement `work`, which gets the task's arguments once they match the module's documentation.

    An InputError becomes the task's failure, with no traceback.
    """

    _supports_check_mode = True
    _module: str

    def __init_subclass__(cls) -> None:
        if cls.__name__ == "ActionModule":
            cls._module = cls.__module__.rpartition(".")[2]
            # Ansible imports an action before it forks, so all its workers share this one reading.
            options.documented(cls._module)

    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        interrupts.finish_messages_first()
        result: dict[str, Any] = {**super().run(tmp, task_vars), "changed": False}
        self.vars: dict[str, Any] = task_vars or {}
        try:
            result.update(self.work(options.validate(self._module, self._task.args)))
        except InputError as error:
            result.update(failed=True, msg=str(error))
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)
        return result

    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        raise NotImplementedError

    @property
    def is_local(self) -> bool:
        return bool(self._connection.transport.rpartition(".")[2] == "local")

    def variable(self, name: str) -> Any:
        """The templated value of one of the user's variables, or None."""
        return self._templar.resolve_variable_expression(name) if name in self.vars else None

    def registered(self, name: str, hosts: list[str] | None = None) -> dict[str, Any]:
        """What each host that is still in the batch has registered under `name`, which is an argument of the task."""
        hostvars = self.vars["hostvars"]
        return {host: hostvars[host][name] for host in (self.vars["ansible_play_batch"] if hosts is None else hosts)}

    def lost(self) -> list[str]:
        """The hosts of this play that have failed or are unreachable."""
        left = set(self.vars["ansible_play_hosts"])
        return [host for host in self.vars["ansible_play_hosts_all"] if host not in left]

    @property
    def changes(self) -> Changes:
        """Stands, in the arguments of `call`, for the host's record of what the call changes."""
        return Changes(bool(self._task.check_mode))

    def call(self, function: HostFunction[P], *args: P.args, **kwargs: P.kwargs) -> dict[str, Any]:
        """Run a function of module_utils on the task's host. Its arguments travel as JSON, and are never logged."""
        return self._run_on_host(function, inspect.signature(function).bind(*args, **kwargs).arguments)

    def _run_on_host(self, function: HostFunction[...], given: Mapping[str, Any]) -> dict[str, Any]:
        request = {
            "function": f"{host_code.name_of(function.__module__)}:{function.__name__}",
            "arguments": {name: value for name, value in given.items() if not isinstance(value, Changes)},
            "changes_in": [name for name, value in given.items() if isinstance(value, Changes)],
            "check": self._task.check_mode,
            "diff": self._task.diff,
            "proxy_variables": self._proxy,
        }
        packed = {"code": host_code.for_call(function.__module__), "request": host_code.pack(request)}
        return dict(self._execute_module("rayfleet.cluster.ray_call", packed, task_vars=self.vars))

    @cached_property
    def _proxy(self) -> dict[str, str]:
        """Like Ansible's keyword `environment`, the proxy in ray_env_vars holds for every call to the host."""
        return proxy.among(values.variables("ray_env_vars", self.variable("ray_env_vars")))

    def _transfer_file(self, local_path: str, remote_path: str) -> Any:
        """sftp and scp fail on a login that prints. Ansible would try both, with a warning each, before it pipes."""
        connection = self._connection
        is_open_choice = connection.transport == "ssh" and connection.get_option("ssh_transfer_method") == "smart"
        if is_open_choice and self._low_level_execute_command("true", sudoable=False)["stdout"]:
            connection.set_option("ssh_transfer_method", "piped")
        return super()._transfer_file(local_path, remote_path)

    def send(self, path: str) -> str:
        """Copy a file into this task's temporary folder on the host, and return its path there."""
        folder = self._connection._shell.tmpdir or self._make_tmp_path()
        remote: str = self._transfer_file(path, self._connection._shell.join_path(folder, "archive.zip"))
        return remote


def shown(text: str) -> dict[str, Any]:
    """A result whose message is printed at any verbosity, line by line in both YAML and JSON output."""
    style = constants.config.get_config_value("result_format", plugin_type="callback", plugin_name="default")
    return {"msg": text if style == "yaml" else text.splitlines(), "_ansible_verbose_always": True}


def merged(first: Mapping[str, Any], second: Mapping[str, Any]) -> dict[str, Any]:
    """The result of a task that has made two calls."""
    diff = [*first.get("diff", ()), *second.get("diff", ())]
    changed = bool(first.get("changed") or second.get("changed"))
    return {**first, **second, "changed": changed, **({"diff": diff} if diff else {})}
