"""Gives up a Spot worker that has gone silent, long before Ray's health checks would. They are the same for all nodes.

A Spot VM that stops answering has most likely been taken away without notice. Root runs this on the head.
"""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Mapping
from typing import NamedTuple

from .._launcher import gcs
from .._launcher.config import Node
from .._launcher.watch import Connection
from .._node import auth
from .._system import network
from .._system.layout import Layout
from .._system.system import run

SECONDS = 20
_PAUSE_SECONDS = 2
# One answer in the meantime saves a node, so a head that was itself held up gives up none.
_ROUNDS = 4


class SpotNode(NamedTuple):
    id: str
    address: str
    port: int


def _hang_up(address: str, state: str) -> None:
    run(["ss", "--kill", "--tcp", "--numeric", "state", state, "dst", address])


def _end_new_attempts(address: str) -> None:
    """A driver asks the node why its task has failed, and would try to connect for 20 s."""
    for _ in range(4):
        time.sleep(0.5)
        _hang_up(address, "syn-sent")


class SpotHealthCheck:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.nodes: list[SpotNode] = []
        # For each silent node, when each round that it missed began.
        self._missed: dict[SpotNode, list[float]] = {}

    def watch(self, addresses: Mapping[str, str]) -> None:
        """The live Spot nodes' addresses, by node id."""
        port = self.layout.node()["ports"]["raylet"] if addresses else 0
        self.nodes = [SpotNode(node_id, address, port) for node_id, address in addresses.items()]

    def look(self) -> None:
        nodes, began = self.nodes, time.monotonic()
        # The kernel of even the busiest VM accepts or refuses a connection.
        silent = network.blocked([(node.address, node.port, False) for node in nodes])
        self._missed = {
            node: [*self._missed.get(node, []), began] for node in nodes if (node.address, node.port) in silent
        }
        for node, missed in self._missed.items():
            if len(missed) >= _ROUNDS and time.monotonic() - missed[0] >= SECONDS:
                self._give_up(node)

    def _give_up(self, node: SpotNode) -> None:
        head, message = Node(str(self.layout.config)), f"rayfleet: this Spot VM was silent for {SECONDS} s"
        tls = auth.tls_of(head)
        host, port = head.settings["head"]
        with contextlib.closing(Connection(host, port, tls=tls.wrap_socket if tls else None)) as link:
            if not gcs.declare_dead(link, head.token, node.id, message):
                return
        print(f"{node.address} is given up: it is a Spot VM, and was silent for {SECONDS} s", flush=True)
        # A driver would wait for its tasks there until its connections time out.
        _hang_up(node.address, "connected")
        threading.Thread(target=_end_new_attempts, args=(node.address,), daemon=True).start()

    def run(self) -> None:
        while True:
            try:
                self.look()
            except OSError as error:
                print(f"cannot give up a silent Spot VM: {error}", flush=True)
            time.sleep(_PAUSE_SECONDS)
