"""Finds the cluster's token: the user's, else the head's, else a new one. Its task must have no_log."""

from __future__ import annotations

import secrets
from collections.abc import Mapping
from typing import Any

from ..module_utils._core.versions import fingerprint
from ..module_utils._node.token import read_or_store
from ..plugin_utils._access.cache import Cache
from ..plugin_utils._ansible.action import Action


class ActionModule(Action):
    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        settings = args["settings"]
        if settings["auth_mode"] == "disabled":
            return {"token": ""}
        cache = Cache(settings, self.changes.check)
        token = (args["given"] or "").strip()
        if not token and (not args["plan"]["head"] or fingerprint(cache.read("token")) == args["plan"]["token"]):
            token = cache.read("token")
        elif not token:
            answer = self.call(read_or_store, settings, secrets.token_hex(32), self.changes)
            if answer.get("failed"):
                return answer
            token = answer["token"]
        token = token or secrets.token_hex(32)
        cache.write("token", token)
        return {"token": token}
