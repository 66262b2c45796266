"""Follows the head's notice that a limit is about to end the whole cluster. It is a value in the GCS's store."""

from __future__ import annotations

import contextlib
import json
import time
from collections.abc import Iterator

from .._launcher import gcs
from .._launcher.config import Node, uses_tls
from .._launcher.watch import Connection
from .notice import Notice

EVENT = "limit"
KEY, NAMESPACE = "notice", "rayfleet"
_POLL_SECONDS = 5


def _ask(folder: str, since: float) -> Notice | None:
    node = Node(folder)
    if node.settings["role"] != "worker" or uses_tls(node.variables):
        return None
    with contextlib.closing(Connection(*node.settings["head"])) as head:
        answer = head.call(
            "InternalKVGcsService/InternalKVGet", node.token, gcs.encode(KEY.encode(), NAMESPACE.encode())
        )
    found = json.loads(dict(gcs.decode(answer)).get(2) or "null")
    # With Redis, the value outlives the stop that it announced.
    return Notice(EVENT, str(found[1])[:200], float(found[2])) if found and found[2] > since else None


def feed(folder: str) -> Iterator[Notice | None]:
    """A node that has no head, or none yet, has nothing to hear. A notice stands while the head does not answer."""
    notice, since = None, time.time()
    while True:
        with contextlib.suppress(OSError):
            notice = _ask(folder, since)
        yield notice
        time.sleep(_POLL_SECONDS)
