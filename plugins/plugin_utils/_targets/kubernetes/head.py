"""The head's pod, whose HTTP API is reached through a port-forward that lasts as long as the task."""

from __future__ import annotations

import contextlib
import http.client
from collections.abc import Iterator
from functools import cached_property
from urllib.parse import urlencode

from ....module_utils._kubernetes.api import Object
from ....module_utils._ray.dashboard import DashboardClient
from ....module_utils._ray.jobs import Head
from ....module_utils._system.system import HostError
from .folders import PodFolders
from .relay import LOOPBACK, Relay
from .session import Session, dashboard_port, head_port


class PodDashboard(DashboardClient):
    def __init__(self, session: Session, cluster: Object, head: Object) -> None:
        self._relay = Relay(session.api, lambda: head)
        dashboard, gcs = map(self._relay.listen, (dashboard_port(cluster), head_port(cluster, "port", 6379)))
        super().__init__((LOOPBACK, dashboard), (LOOPBACK, gcs), session.token(cluster))

    def why_unreachable(self) -> str:
        return self._relay.error

    def log(self, node: str, name: str, lines: int, follow: bool = False) -> Iterator[bytes]:
        """The end of one of a node's log files."""
        query = urlencode({"node_id": node, "filename": name, "lines": lines})
        try:
            with contextlib.closing(http.client.HTTPConnection(*self.address, timeout=60)) as link:
                link.request("GET", f"/api/v0/logs/{'stream' if follow else 'file'}?{query}", headers=self.headers)
                answer = link.getresponse()
                if answer.status >= 300:
                    raise HostError(f"Ray has no log {name!r} to show: {answer.read(300).decode(errors='replace')}")
                if follow:
                    link.sock.settimeout(None)
                yield from iter(lambda: answer.read1(2**16), b"")
        except (OSError, http.client.HTTPException) as error:
            raise HostError(f"The log {name!r} broke off ({error}). {self._relay.error}") from None


class PodHead(Head):
    def __init__(self, session: Session, cluster: Object, pod: Object) -> None:
        self._session, self.cluster, self.pod, self.changes = session, cluster, pod, session.changes

    @cached_property
    def dashboard(self) -> PodDashboard:
        return PodDashboard(self._session, self.cluster, self.pod)

    @cached_property
    def folders(self) -> PodFolders:
        return PodFolders(self._session, self.cluster, self.pod)
