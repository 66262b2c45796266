"""Checks the settings of a cloud cluster's head and pools before any VM exists, and readies the join key."""

from __future__ import annotations

import os
import secrets
from collections.abc import Mapping
from typing import Any

from ..module_utils._core.values import InputError, refuse
from ..plugin_utils import _checks, _mounts, _plan, _pools, _recipe, _scaling, _tls, _usage
from ..plugin_utils._action import Action
from ..plugin_utils._cache import Cache
from ..plugin_utils._variables import jupyter


class ActionModule(Action):
    _requires_connection = False

    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        plans = _pools.plans(self._task, self._templar, self.vars["rayfleet_cloud"])
        head = plans["head"]["settings"]
        if head["service"] != "systemd" or head["head_address"] or head["network"] == "loopback":
            raise InputError(
                "A cloud cluster has its own head, under systemd. Unset ray_service, ray_head_address and ray_network."
            )
        _checks.state_dir_for_ssh(head["state_dir"])
        # Ansible would expand it when it reads the join key, and the workers would get none.
        if os.path.expandvars(head["state_dir"]) != head["state_dir"]:
            raise refuse("ray_state_dir", head["state_dir"], "On a cloud, use ~ or the whole path, and no $VARIABLE")
        _scaling.require_lasting_head(head, self.vars["rayfleet_cloud"]["cluster"])
        _tls.for_jupyter(head)
        for plan in plans.values():
            _usage.require_target("cloud", plan["settings"], ["up"])
            _mounts.sources(plan["settings"])
        images = _recipe.recipes(self._task, self._templar, self.vars["rayfleet_cloud"], plans)
        cache = Cache(head, self._task.check_mode)
        if not cache.read("join_key"):
            cache.write("join_key", secrets.token_hex(32))
        workers = _pools.workers(self._task)
        containers = _plan.images({pool: plan["settings"] for pool, plan in plans.items()})
        return {
            "settings": head,
            "known": dict(workers.values()),
            "older": list(workers),
            "jupyter": jupyter.opening(head),
            "images": images,
            "containers": containers,
        }
