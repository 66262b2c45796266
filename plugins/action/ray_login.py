"""Waits until a new VM lets the controller log in. Cheaper than wait_for_connection, which runs a module each time."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any

from ansible.errors import AnsibleConnectionFailure

from ..module_utils._core.values import InputError
from ..plugin_utils._ansible.action import Action

_DENIED_SECONDS = 180
_LONGEST_WAIT = 600


class ActionModule(Action):
    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        problem = self._await_login(min(int(args["timeout"]), _LONGEST_WAIT))
        if problem is not None:
            raise InputError(
                f"Cannot log in to {self.vars['inventory_hostname']}: {problem}\n"
                "Check the cluster file's ssh settings: the key, and that this machine's address is allowed."
            )
        return {}

    def _await_login(self, seconds: float) -> str | None:
        """Return what still keeps the controller out, if anything. sshd can listen before the account has been made."""
        began = time.monotonic()
        deadline = began + seconds
        while True:
            try:
                done = self._low_level_execute_command("sudo -n true", sudoable=False)
                if done["rc"] == 0:
                    return None
                problem = str(done["stderr"] or done["stdout"])
            except AnsibleConnectionFailure as error:
                problem = str(error)
            if "Permission denied" in problem or "sudo" in problem:
                deadline = min(deadline, time.monotonic() + _DENIED_SECONDS)
            if "Host key verification failed" in problem or time.monotonic() > deadline:
                return problem.strip()
            time.sleep(0.3 if time.monotonic() - began < 30 else 1)
