"""Asks a cloud's running head whether this run would end its jobs, before the cloud is changed."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..plugin_utils._ansible.action import Action
from ..plugin_utils._targets.cloud import pool_settings


class ActionModule(Action):
    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        head = pool_settings.plans(self._task, self._templar, self.vars["rayfleet_cloud"])["head"]
        return self.call("ray_busy", settings=head["settings"], env_vars=head["variables"])
