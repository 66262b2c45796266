"""Brings the head its TLS files, takes JupyterLab's token to the controller's cache, and says how to connect."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..module_utils._core.settings import Settings
from ..module_utils._core.values import InputError
from ..module_utils._jupyter import server
from ..plugin_utils._access import jupyter_tls
from ..plugin_utils._access.cache import Cache
from ..plugin_utils._ansible.action import shown
from ..plugin_utils._ansible.remote_action import RemoteAction
from ..plugin_utils._settings.groups import jupyter


class ActionModule(RemoteAction):
    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        settings: Settings = args["settings"]
        if settings["role"] != "head":
            raise InputError(f"JupyterLab runs on the head. Apply ray_jupyter to the group {settings['head_group']}.")
        settings = {**settings, "jupyter": settings["jupyter"] is not False}
        jupyter.check(settings)
        given, tls = str(args["token"] or "").strip(), jupyter_tls.for_jupyter(settings)
        # The answer holds the token, which `ask` keeps out of the output of -vvv.
        result = self.ask(server.configure, settings, given, tls, args["index_url"], self.changes)
        token = result.pop("token", None)
        if self._task.check_mode:
            return result
        cache = Cache(settings)
        if not token:
            cache.changes.remove(cache.folder / "jupyter_token")
            return result
        cache.write("jupyter_token", token)
        return {**result, **shown(self._how_to_connect({**settings, "jupyter_port": result["port"]}, cache))}

    def _how_to_connect(self, settings: Settings, cache: Cache) -> str:
        scheme, port = "https" if settings["jupyter_tls_cert"] else "http", settings["jupyter_port"]
        host, hint = (
            "127.0.0.1",
            "" if self._connection.transport == "local" else ", once `connect` has opened the tunnel",
        )
        if settings["jupyter_public"]:
            host = self.vars.get("ansible_host") or self.vars["inventory_hostname"]
            hint = f", from {', '.join(settings['jupyter_allowed_cidrs'])}"
        return f"JupyterLab: {scheme}://{host}:{port}/lab{hint}\nIts token is in {cache.folder / 'jupyter_token'}"
