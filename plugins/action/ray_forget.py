"""Empties the controller's cache of a cluster that is gone."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..plugin_utils._access.cache import Cache
from ..plugin_utils._ansible.action import Action


class ActionModule(Action):
    _requires_connection = False

    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        cache = Cache(args["settings"], self._task.check_mode)
        cache.forget()
        return {"changed": bool(cache.changes.diff), **({"diff": cache.changes.diff} if self._task.diff else {})}
