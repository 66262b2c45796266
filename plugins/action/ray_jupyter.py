"""Brings the head its TLS files, takes JupyterLab's token to the controller's cache, and says how to connect."""

from __future__ import annotations

import base64
import secrets
from collections.abc import Mapping
from typing import Any

from ..module_utils._bootstrap import wire
from ..module_utils._core.values import InputError
from ..plugin_utils._access import jupyter_tls
from ..plugin_utils._access.cache import Cache
from ..plugin_utils._ansible.action import Action, shown
from ..plugin_utils._settings.groups import jupyter


class ActionModule(Action):
    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        settings, key = args["settings"], secrets.token_hex(32)
        if settings["role"] != "head":
            raise InputError(f"JupyterLab runs on the head. Apply ray_jupyter to the group {settings['head_group']}.")
        settings = {**settings, "jupyter": settings["jupyter"] is not False}
        jupyter.check(settings)
        result = self.call(
            "ray_jupyter",
            settings=settings,
            token=str(args.get("token") or "").strip(),
            tls=jupyter_tls.for_jupyter(settings),
            index_url=args.get("index_url"),
            key=key,
        )
        sealed = result.pop("sealed", None)
        if result.get("failed") or self._task.check_mode:
            return result
        cache = Cache(settings)
        if not sealed:
            cache.changes.remove(cache.folder / "jupyter_token")
            return result
        cache.write("jupyter_token", wire.unseal(key, base64.b64decode(sealed)).decode())
        return {**result, **shown(self._how_to_connect({**settings, "jupyter_port": result["port"]}, cache))}

    def _how_to_connect(self, settings: Mapping[str, Any], cache: Cache) -> str:
        scheme, port = "https" if settings["jupyter_tls_cert"] else "http", settings["jupyter_port"]
        host, way = (
            "127.0.0.1",
            "" if self._connection.transport == "local" else ", once `connect` has opened the tunnel",
        )
        if settings["jupyter_public"]:
            host = self.vars.get("ansible_host") or self.vars["inventory_hostname"]
            way = f", from {', '.join(settings['jupyter_allowed_cidrs'])}"
        return f"JupyterLab: {scheme}://{host}:{port}/lab{way}\nIts token is in {cache.folder / 'jupyter_token'}"
