"""The cluster's token: the user's, else the head's, else a new one. Its task must have no_log."""

from __future__ import annotations

import secrets
from collections.abc import Mapping
from typing import Any

from ..module_utils._core.versions import fingerprint
from ..plugin_utils._access.cache import Cache
from ..plugin_utils._ansible.action import Action


class ActionModule(Action):
    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        own, on_head = self.vars["__ray"], self.vars["__ray_plan"]["token"]
        if own["settings"]["auth_mode"] == "disabled":
            return {"token": "", "fingerprint": None}
        cache = Cache(own["settings"], self._task.check_mode)
        # Asked twice for one plan, it must not make two tokens.
        earlier = self.vars.get("__ray_token", {})
        token = str(args.get("given") or (earlier["token"] if earlier.get("id") == own["id"] else "")).strip()
        if not token and (not own["head"] or fingerprint(cache.read("token")) == on_head):
            token = cache.read("token")
        elif not token:
            answer = self.call("ray_token", settings=own["settings"], offered=secrets.token_hex(32))
            if answer.get("failed"):
                return answer
            token = answer["token"]
        token = token or secrets.token_hex(32)
        cache.write("token", token)
        return {"token": token, "fingerprint": fingerprint(token), "id": own["id"]}
