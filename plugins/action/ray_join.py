"""Gives the head all that a worker of each pool needs to configure itself."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..module_utils._bootstrap import publish
from ..module_utils._cloud import provider
from ..module_utils._cloud.spec import Ssh
from ..module_utils._core.values import InputError
from ..plugin_utils._access.cache import LISTED_KEYS, Cache
from ..plugin_utils._ansible.action import Action
from ..plugin_utils._targets.cloud import pool_settings, ssh_login
from ..plugin_utils._transfer import user_code


class ActionModule(Action):
    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        settings, plan, probe = args["settings"], args["plan"], args["probe"]
        pools = pool_settings.plans(self._task, self._templar, self.vars["rayfleet_cloud"])
        del pools["head"]
        user_code.publish(self, settings, pools, probe)
        common = {
            "cluster": plan["nodes"]["cluster"],
            "token": args["token"],
            "lock": args["lock"],
            "ray": plan["ray"],
            "python": probe.get("given_env", {}).get("python"),
        }
        offer = {"network": plan["nodes"]["cluster"]["members"]["(network)"], "pools": pools, "common": common}
        cloud = self.vars["rayfleet_cloud"]
        cluster = provider.load(cloud["provider"]).spec.parse(cloud["cluster"])
        offer["shares_wheels"] = sum(pool.bounds[2] for pool in cluster.pools.values()) > 1
        cache = Cache(settings, self.changes.check)
        # Check mode writes no key. A real run must never go on with one that anybody knows.
        if not (key := cache.read("join_key") or ("check mode" if self.changes.check else "")):
            raise InputError("join_key in ray_state_dir cannot be read. Run again.")
        logins = self._logins(cluster.ssh, [*args["listed_keys"], *cache.read(LISTED_KEYS).splitlines()])
        result = self.call(publish.publish, settings, offer, key, args["known"], logins, self.changes)
        if listed := result.pop("listed_keys", None):
            cache.write(LISTED_KEYS, "".join(f"{each}\n" for each in listed))
        addresses = set(result.pop("repair", ()))
        workers = pool_settings.workers(self._task)
        return {**result, "outdated": [name for name, (address, _) in workers.items() if address in addresses]}

    def _logins(self, ssh: Ssh, earlier: Sequence[str]) -> publish.Logins:
        """The caller's own key stays allowed, so that no run locks itself out."""
        allowed = ssh_login.public_keys(ssh, Path(self.vars["rayfleet_cloud"]["state_dir"]), make=False)
        return {"listed": [*earlier, *ssh.public_keys], "allowed": allowed}
