"""Installs a node's environment."""

from __future__ import annotations

import secrets
from collections.abc import Mapping
from typing import Any

from ..module_utils._bootstrap import packages
from ..module_utils._env import ensure, wheel_relay
from ..plugin_utils._ansible.action import Action, merged
from ..plugin_utils._planning.cluster_plan import lacks_environment
from ..plugin_utils._transfer import wheel_folder

# Ansible imports an action before it forks, so the hosts of one run get the same key, and no result has to carry it.
_KEY = secrets.token_hex(32)


class ActionModule(Action):
    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        settings, lock = args["settings"], args["lock"]
        sent = wheel_folder.send(self, settings) if args["send_wheels"] else {}
        if args["probe"] and not lacks_environment(settings, args["probe"], lock):
            return sent
        changes, sources = self.changes, (args["index_url"], args["conda_channel"])
        if route := args["route"]:
            return merged(sent, self.call(wheel_relay.install, settings, lock, route, _KEY, changes, *sources))
        if "rayfleet_cloud" in self.vars and settings["role"] == "head" and ensure.is_built_from_lock(settings):
            return merged(sent, self.call(packages.install_on_head, settings, lock, changes, *sources))
        version, login = args["ray_version"], args["login"]
        return merged(sent, self.call(ensure.install, settings, lock, version, changes, *sources, login))
