"""Sends a host the mounted files that it lacks, and has it place them and its repositories."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..module_utils._code import place
from ..plugin_utils._ansible.action import Action
from ..plugin_utils._transfer import user_code


class ActionModule(Action):
    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        settings, todo = args["settings"], args["todo"]
        archives, logins = user_code.send(self, settings, todo["send"]), user_code.logins(self)
        return self.call(place.apply_from_controller, settings, todo["wanted"], archives, logins, self.changes)
