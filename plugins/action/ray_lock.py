"""Resolves the cluster's lock."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..module_utils._env import ensure
from ..plugin_utils._ansible.action import Action, merged
from ..plugin_utils._transfer import wheel_folder


class ActionModule(Action):
    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        sent = wheel_folder.send(self, args["settings"]) if args["send_wheels"] else {}
        sources = args["index_url"], args["conda_channel"], args["login"]
        return merged(sent, self.call(ensure.resolve, args["settings"], args["hosts"], self.changes, *sources))
