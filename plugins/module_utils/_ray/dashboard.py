"""A client of Ray's HTTP API."""

from __future__ import annotations

import contextlib
import http.client
import json
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from .._launcher import gcs
from .._launcher.config import Node, local_host
from .._launcher.watch import Connection
from .._system.layout import Layout
from .._system.system import HostError
from .command import POOL_LABEL

# A call to Ray's HTTP API, by method and path.
Request = Callable[[str, str], Any]


class NotFound(HostError):
    """Ray has no such job, or no such route."""


def records(request: Request, kind: str, state: str = "") -> list[dict[str, Any]]:
    """Ray's own records of its `nodes`, `tasks`, `actors` or `placement_groups`."""
    only = f"&filter_keys=state&filter_predicates=%3D&filter_values={state}" if state else ""
    return list(request("GET", f"/api/v0/{kind}?limit=10000&detail=1{only}")["data"]["result"]["result"])


class DashboardClient:
    """`logs` is Ray's log folder, if this machine has it."""

    def __init__(self, address: tuple[str, int], gcs: tuple[str, int], token: str, logs: Path | None = None) -> None:
        self.address, self.gcs, self.token, self.logs = address, gcs, token, logs
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}

    def why_unreachable(self) -> str:
        """What else is known when the dashboard does not answer."""
        return ""

    def request(self, method: str, path: str, body: Any = None) -> Any:
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        try:
            with contextlib.closing(http.client.HTTPConnection(*self.address, timeout=60)) as link:
                link.request(method, path, data, self.headers)
                answer = link.getresponse()
                text = answer.read().decode(errors="replace")
        except (OSError, http.client.HTTPException) as error:
            message = f"The head's dashboard does not answer ({error}). {self.why_unreachable()}"
            raise HostError(message.strip()) from None
        if answer.status >= 300:
            kind = NotFound if answer.status == 404 else HostError
            # Ray answers with a traceback. After one from a node's agent, it adds a line with only a full stop.
            cause = text.rstrip("\n.").rpartition("\n")[2]
            raise kind(f"Ray answers {answer.status} to {method} {path}: {cause}")
        return json.loads(text) if text.startswith(("{", "[")) else None

    def seen_from_folders(self) -> tuple[str, int]:
        """Its address for a program that runs beside the jobs' folders."""
        return self.address

    def _call_store(self, method: str, request: bytes) -> dict[int, Any]:
        try:
            with contextlib.closing(Connection(*self.gcs, timeout=60)) as link:
                answer = link.call(f"InternalKVGcsService/{method}", self.token, request)
        except OSError as error:
            raise HostError(f"The head's GCS does not answer ({error}). {self.why_unreachable()}".strip()) from None
        return dict(gcs.decode(answer))

    def stored(self, key: str, namespace: str = "") -> bytes:
        """A value of the GCS's key-value store, or nothing."""
        return bytes(self._call_store("InternalKVGet", gcs.encode(key.encode(), namespace.encode())).get(2, b""))

    def store(self, key: str, value: bytes, namespace: str, replace: bool = False) -> None:
        """Add a value, of a few kilobytes at most. Without `replace`, the key must be new."""
        answer = self._call_store("InternalKVPut", gcs.encode(key.encode(), value, replace, namespace.encode()))
        if not (replace or answer.get(2)):
            raise HostError(f"The head's GCS refuses to store {key}.")

    def listed(self, kind: str, state: str = "") -> list[dict[str, Any]]:
        return records(self.request, kind, state)

    def _draining(self) -> Collection[str]:
        """The ids of the draining nodes, which the HTTP API does not list."""
        with contextlib.suppress(OSError):
            return gcs.draining(*self.gcs, self.token)
        return ()

    def nodes(self, listed: list[dict[str, Any]] | None = None) -> list[dict[str, Any]]:
        """One entry for each address: its live node, or else its latest."""
        listed = self.listed("nodes") if listed is None else listed
        draining = self._draining()
        latest = {}
        for node in sorted(listed, key=lambda node: (node["state"] == "ALIVE", node.get("start_time_ms") or 0)):
            alive = "draining" if node["node_id"] in draining else "alive"
            resources = node["resources_total"]
            latest[node["node_ip"]] = {
                "id": node["node_id"],
                "address": node["node_ip"],
                "role": "head" if node["is_head_node"] else "worker",
                "pool": node["labels"].get(POOL_LABEL, "head" if node["is_head_node"] else ""),
                "state": alive if node["state"] == "ALIVE" else "dead",
                "resources": {name: amount for name, amount in resources.items() if not name.startswith("node:")},
                "labels": node["labels"],
                "error": node.get("state_message") or "",
            }
        return list(latest.values())


class Dashboard(DashboardClient):
    """The dashboard of the head that this host is."""

    def __init__(self, layout: Layout) -> None:
        if layout.node().get("role") != "head":
            raise HostError(f"This host is not the head of a cluster named {layout.name}. Run site.yml first.")
        self.layout, self.node = layout, Node(str(layout.config))
        settings = self.node.settings
        host = local_host(settings["dashboard_host"])
        logs = Path(settings["temp"], "session_latest/logs")
        super().__init__((host, settings["ports"]["dashboard"]), tuple(settings["head"]), self.node.token, logs)

    def why_unreachable(self) -> str:
        state = self.layout.launcher_state()
        return f"Its launcher last reported: {state.get('state', 'nothing')}. {state.get('error', '')}"
