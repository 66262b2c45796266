"""Decides, once for all hosts, which commits and which mounted files each is to have."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..module_utils._code import place
from ..plugin_utils._ansible.action import Action
from ..plugin_utils._transfer import user_code

_NEW_WORKERS_GET_OLDER_CODE = (
    "This updates only the nodes that exist. A worker that the cloud adds or replaces later gets the commits and "
    "mounted files of the last site.yml. Run site.yml to update those too."
)


class ActionModule(Action):
    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        own = self.registered(args["settings_var"])
        settings = {host: result["settings"] for host, result in own.items()}
        probes = self.registered(args["probe_var"])
        result: dict[str, Any] = {"pins": {}}
        if any(each["git_repos"] for each in settings.values()):
            # A head that is not in the run, or has just told a cloud's workers its commits, must keep those.
            keep = settings.values() if args["leader"] not in settings or args["published"] else ()
            first = settings[self.vars["inventory_hostname"]]
            result = user_code.resolve(self, place.pin_commits, first, settings.values(), keep)
        on_cloud_nodes = "rayfleet_cloud" in self.vars and "rayfleet_builders" not in self.vars["group_names"]
        if on_cloud_nodes and not args["published"] and not own[self.vars["inventory_hostname"]]["for_node"]:
            self._display.warning(_NEW_WORKERS_GET_OLDER_CODE)
        hosts = {}
        for host, each in settings.items():
            wanted, current = user_code.wanted(each, result["pins"]), probes[host]["code"]
            todo = place.lacking(wanted, current)
            if any(todo.values()) or (current and current["stale"]):
                hosts[host] = {"wanted": wanted, "send": todo["mounts"]}
        return {**{key: result[key] for key in ("changed", "diff", "pins") if key in result}, "hosts": hosts}
