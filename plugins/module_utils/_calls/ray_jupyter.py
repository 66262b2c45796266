"""What the module ray_jupyter does on a host."""

from __future__ import annotations

import base64

from .._bootstrap import wire
from .._jupyter import process, server
from .._system.changes import Changes
from .._system.layout import Layout
from .dispatch import Data


def run(changes: Changes, settings: Data, token: str | None, tls: Data, index_url: str | None, key: str) -> Data:
    if settings["jupyter"] is False:
        process.remove(Layout(settings), changes)
        return {}
    token = server.apply(settings, token, tls, index_url, changes)
    # -vvv prints a module's answer, and no_log would hide its errors too.
    sealed = base64.b64encode(wire.seal(key, token.encode())).decode()
    return {"sealed": sealed, "port": Layout(settings).read("jupyter.json").get("port")}
