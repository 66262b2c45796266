"""Settles, once for all hosts, which commits and which mounted files each is to have."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..module_utils._code.place import lacking
from ..plugin_utils._ansible.action import Action
from ..plugin_utils._transfer import user_code


class ActionModule(Action):
    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        settings = {host: result["settings"] for host, result in self.registered("__ray").items()}
        probes, leader = self.registered("__ray_probe"), self.vars["__ray_plan"]["leader"]
        result: dict[str, Any] = {"pins": {}}
        if any(own["git_repos"] for own in settings.values()):
            # A head that is not in the run, or has just told a cloud's workers its commits, must not move on.
            keep = leader not in settings or "__ray_join" in self.vars["hostvars"][leader]
            result = user_code.resolve(self, args["settings"], settings.values(), settings.values() if keep else ())
        if user_code.leaves_offer_behind(self.vars):
            self._display.warning(user_code.OFFER_IS_OLDER)
        hosts = {}
        for host, own in settings.items():
            wanted, current = user_code.wanted(own, result["pins"]), probes[host]["code"]
            todo = lacking(wanted, current)
            if any(todo.values()) or (current and current["stale"]):
                hosts[host] = {"wanted": wanted, "send": todo["mounts"]}
        return {**{key: result[key] for key in ("changed", "diff", "pins") if key in result}, "hosts": hosts}
