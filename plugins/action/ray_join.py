"""Hands the head all that a worker of each pool needs to configure itself."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..plugin_utils._access.cache import Cache
from ..plugin_utils._ansible.action import Action
from ..plugin_utils._targets.cloud import pool_settings
from ..plugin_utils._transfer import user_code


class ActionModule(Action):
    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        settings, plan = args["settings"], self.vars["__ray_plan"]
        pools = pool_settings.plans(self._task, self._templar, self.vars["rayfleet_cloud"])
        del pools["head"]
        user_code.offer(self, settings, pools)
        common = {
            "cluster": plan["cluster"],
            "token": self.vars["__ray_token"]["token"],
            "lock": args.get("lock"),
            "ray": plan["ray"],
            "python": self.vars["__ray_probe"].get("given_env", {}).get("python"),
        }
        offer = {"network": plan["cluster"]["members"]["(network)"], "pools": pools, "common": common}
        key = Cache(settings).read("join_key") or "check mode"
        result = self.call("ray_join", settings=settings, offer=offer, key=key, known=args["known"])
        if not result.get("failed"):
            addresses = set(result["repair"])
            result["repair"] = [name for name, (at, _) in pool_settings.workers(self._task).items() if at in addresses]
        return result
