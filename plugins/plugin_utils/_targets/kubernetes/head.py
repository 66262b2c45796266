"""Ray's HTTP API, through a port-forward that lasts as long as the task."""

from __future__ import annotations

import contextlib
import http.client
import os
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any
from urllib.parse import urlencode

from ....module_utils._kubernetes.api import Object
from ....module_utils._ray.dashboard import Dashboard
from ....module_utils._system.system import HostError
from .relay import LOOPBACK, Relay
from .session import Session, dashboard_port, head_port


class PodDashboard(Dashboard):
    node: Any
    layout: Any

    def __init__(self, session: Session, cluster: Object, head: Object) -> None:
        self._relay = Relay(session.api, lambda: head)
        gcs = head_port(cluster, "port", 6379)
        settings = {
            "dashboard_host": LOOPBACK,
            "ports": {"dashboard": self._relay.listen(dashboard_port(cluster))},
            "head": [LOOPBACK, self._relay.listen(gcs)],
            "temp": os.devnull,
        }
        self.node = SimpleNamespace(settings=settings, token=session.token(cluster))
        self.layout = SimpleNamespace(launcher_state=dict)

    def request(self, method: str, path: str, body: Any = None) -> Any:
        try:
            return super().request(method, path, body)
        except HostError as error:
            # A pod has no launcher of ours.
            told, launcher, _ = str(error).partition(" Its launcher")
            if launcher:
                raise HostError(f"{told} {self._relay.error}".strip()) from None
            raise

    def log(self, node: str, name: str, lines: int, follow: bool = False) -> Iterator[bytes]:
        """The end of one of a node's log files."""
        query = urlencode({"node_id": node, "filename": name, "lines": lines})
        headers = {"Authorization": f"Bearer {self.node.token}"} if self.node.token else {}
        port = self.node.settings["ports"]["dashboard"]
        try:
            with contextlib.closing(http.client.HTTPConnection(LOOPBACK, port, timeout=60)) as link:
                link.request("GET", f"/api/v0/logs/{'stream' if follow else 'file'}?{query}", headers=headers)
                answer = link.getresponse()
                if answer.status >= 300:
                    raise HostError(f"Ray has no log {name!r} to show: {answer.read(300).decode(errors='replace')}")
                if follow:
                    link.sock.settimeout(None)
                yield from iter(lambda: answer.read1(2**16), b"")
        except (OSError, http.client.HTTPException) as error:
            raise HostError(f"The log {name!r} broke off ({error}). {self._relay.error}") from None
