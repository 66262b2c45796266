"""Waits until a new VM lets the controller log in. Cheaper than wait_for_connection, which runs a module each time."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..module_utils._core.values import InputError
from ..plugin_utils._ansible.action import Action
from ..plugin_utils._targets.cloud import first_boot

_DENIED_SECONDS = 180
_LONGEST_WAIT = 600


class ActionModule(Action):
    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        problem = first_boot.await_login(self, min(int(args["timeout"]), _LONGEST_WAIT), _DENIED_SECONDS)
        if problem is not None:
            raise InputError(
                f"Cannot log in to {self.vars['inventory_hostname']}: {problem}\n"
                "Check the cluster file's ssh settings: the key, and that this machine's address is allowed."
            )
        return {}
