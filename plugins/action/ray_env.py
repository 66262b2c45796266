"""Installs a node's environment."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..module_utils._env import ensure
from ..plugin_utils._ansible.action import Action, merged
from ..plugin_utils._planning.cluster_plan import lacks_environment
from ..plugin_utils._transfer import wheel_folder


class ActionModule(Action):
    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        settings, lock = args["settings"], args["lock"]
        sent = wheel_folder.send(self, settings) if args["send_wheels"] else {}
        if args["probe"] and not lacks_environment(settings, args["probe"], lock):
            return sent
        sources = args["index_url"], args["conda_channel"], args["login"]
        return merged(sent, self.call(ensure.install, settings, lock, args["ray_version"], self.changes, *sources))
