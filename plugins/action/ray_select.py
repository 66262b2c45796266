"""Selects the workers of a cloud cluster that the controller must drain or reconfigure."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..plugin_utils._ansible.action import Action
from ..plugin_utils._targets.cloud import pool_settings


class ActionModule(Action):
    _requires_connection = False

    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        workers, surplus = pool_settings.workers(self._task), set(args["surplus"])
        drain = [name for name, (address, _) in workers.items() if address in surplus]
        return {"drain": drain, "reconfigure": sorted(set(args["outdated"]) & set(workers) - set(drain))}
