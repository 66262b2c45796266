"""Checks the settings of a cloud cluster's head and pools before any VM exists, and readies the join key."""

from __future__ import annotations

import os
import secrets
from collections.abc import Mapping
from typing import Any

from ..module_utils._cloud import calls
from ..module_utils._core.values import InputError, refuse
from ..plugin_utils._access import jupyter_tls
from ..plugin_utils._access.cache import Cache
from ..plugin_utils._ansible import own_turn
from ..plugin_utils._ansible.action import Action
from ..plugin_utils._commands import serve_file
from ..plugin_utils._images import recipe
from ..plugin_utils._planning import autoscaling, cluster_plan
from ..plugin_utils._settings import checks, usage
from ..plugin_utils._settings.groups import jupyter
from ..plugin_utils._targets.cloud import pool_settings, turn
from ..plugin_utils._transfer import file_mounts


class ActionModule(Action):
    _requires_connection = False

    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        in_cloud = turn.of_inventory(self.vars["rayfleet_cloud"]) if args["turn"] and not self.changes.check else None
        is_anybodys = calls.start(in_cloud.is_anybodys if in_cloud else bool)
        plans = pool_settings.plans(self._task, self._templar, self.vars["rayfleet_cloud"])
        head = plans["head"]["settings"]
        if head["service"] != "systemd" or head["head_address"] or head["network"] == "loopback":
            raise InputError(
                "A cloud cluster has its own head, under systemd. Unset ray_service, ray_head_address and ray_network."
            )
        checks.state_dir_for_ssh(head["state_dir"])
        # Ansible would expand it when it reads the join key, and the workers would get none.
        if os.path.expandvars(head["state_dir"]) != head["state_dir"]:
            raise refuse("ray_state_dir", head["state_dir"], "On a cloud, use ~ or the whole path, and no $VARIABLE")
        autoscaling.require_lasting_head(head, self.vars["rayfleet_cloud"]["cluster"])
        jupyter_tls.for_jupyter(head)
        serve_file.check([head], self.vars["ansible_inventory_sources"])
        for plan in plans.values():
            usage.require_target("cloud", plan["settings"], ["up"])
            file_mounts.sources(plan["settings"])
        images = recipe.recipes(self._task, self._templar, self.vars["rayfleet_cloud"], plans)
        if in_cloud:
            self._await_turn(in_cloud, plans, is_anybodys.result())
        cache = Cache(head, self._task.check_mode)
        if not cache.read("join_key"):
            cache.write("join_key", secrets.token_hex(32))
        workers = pool_settings.workers(self._task)
        containers = cluster_plan.images({pool: plan["settings"] for pool, plan in plans.items()})
        return {
            "settings": head,
            "known": dict(workers.values()),
            "existing": list(workers),
            "jupyter": jupyter.opening(head),
            "images": images,
            "containers": containers,
            "packages": [sorted(added) for plan in plans.values() if (added := plan["settings"]["pool_pip_packages"])],
        }

    def _await_turn(self, in_cloud: turn.CloudTurn, plans: Mapping[str, Mapping[str, Any]], is_taken: bool) -> None:
        described = self.vars["rayfleet_cloud"]["cluster"]
        nodes = {pool: plan["settings"] for pool, plan in plans.items()}
        # The way to the head is each controller's own.
        ssh = {**(described.get("ssh") or {}), "private_key_file": None, "jump_host": None}
        file: dict[str, Any] = {**described, "vars": None, "ssh": ssh}
        secret = [{**plan, "settings": None} for plan in plans.values()]
        own_turn.take_here(self.vars["rayfleet_cloud"]["state_dir"], own_turn.for_up(nodes, [file, secret]))
        # The cloud shows its turn to any reader, so that goal leaves out the variables, which may hold secrets.
        pools = {name: {**pool, "vars": None} for name, pool in file["pools"].items()}
        in_cloud.want(own_turn.for_up(nodes, {**file, "head": {**file["head"], "vars": None}, "pools": pools}))
        if is_taken:
            in_cloud.await_free()
