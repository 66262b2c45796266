"""The head's join service, which gives new workers their code and their plan, and stores their reports.

systemd holds the socket and starts this on demand, and it exits when idle, so it takes no memory between joins.
"""

from __future__ import annotations

import json
import os
import socket
import sys
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from . import artifacts, peer_transfer, tree
from .endpoint import Endpoint

_IDLE_SECONDS = 20
NO_TLS = {"state": "failed", "error": "It booted while rayfleet was being upgraded on the head. Run site.yml again."}


class Server(Endpoint):
    timeout = _IDLE_SECONDS
    daemon_threads = False

    def __init__(self, listening: socket.socket, offer: Mapping[str, Any], state: Path) -> None:
        super().__init__(None, offer["network"], offer["keys"])
        self.socket.close()
        self.socket, self.offer, self.state = listening, offer, state
        self.tracker = peer_transfer.Tracker(state)
        # One worker asks the index for all that need the same wheels.
        self.wheels = tree.Tree(roots=1)
        self.idle = False

    def answer(self, kind: str, key: str, peer: str, body: bytes) -> bytes:
        request = json.loads(body)
        if kind == "plan":
            plan = self.offer["pools"].get(request["pool"])
            shares = {"shares_wheels": True} if self.offer.get("shares_wheels") else {}
            return json.dumps(plan and {**plan, **self.offer["common"], **shares}).encode()
        if kind == "route":
            return json.dumps(self.wheels.source((key, request["wheels"]), request["own"])).encode()
        if kind == "source":
            return json.dumps(self.tracker.source(key, request)).encode()
        if kind == "artifact":
            return artifacts.read(self.state, request)
        return self._store_report(peer, body)

    def answer_in_clear(self, kind: str, peer: str, body: bytes) -> bytes:
        """Boot scripts fetch the bundle. Any other request is from a worker that runs a bundle without TLS.

        Such a worker may report. If it asks for more, the empty answer ends its program, and a run repairs it.
        """
        if kind == "bundle":
            return Path(sys.argv[0]).read_bytes()
        return self._store_report(peer, body if kind == "report" else json.dumps(NO_TLS).encode())

    def _store_report(self, peer: str, report: bytes) -> bytes:
        self.tracker.tree.leave(peer)
        draft = self.state / f".{threading.get_ident()}"
        draft.write_bytes(report)
        draft.replace(self.state / f"{peer}.json")
        return b""

    def handle_timeout(self) -> None:
        self.idle = not self.wheels.has_members()


def main() -> None:
    offer = json.loads(Path(os.environ["CREDENTIALS_DIRECTORY"], "join.json").read_text())
    with Server(socket.socket(fileno=3), offer, Path(os.environ["STATE_DIRECTORY"])) as server:
        while not server.idle:
            server.handle_request()
