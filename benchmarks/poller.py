"""The one clock for all contenders: when does the head's dashboard list each node as alive?"""

from __future__ import annotations

import ctypes
import http.client
import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from lab import api

from . import BenchmarkError
from .trial import TIME_LIMIT, Command

INTERVAL = 0.2
NODES = "/api/v0/nodes?limit=10000"
CLONE_NEWNET = 0x40000000
LIBC = ctypes.CDLL(None, use_errno=True)


@contextmanager
def network_of(pid: int) -> Iterator[None]:
    """Sockets that this thread opens meanwhile are the host's. Unlike SSH, that costs the host nothing."""
    with open("/proc/thread-self/ns/net") as ours, open(f"/proc/{pid}/ns/net") as theirs:
        if LIBC.setns(theirs.fileno(), CLONE_NEWNET):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        try:
            yield
        finally:
            LIBC.setns(ours.fileno(), CLONE_NEWNET)


def pid_at(addresses: set[str]) -> int | None:
    """The pid of the systemd of a host with one of these addresses."""
    return next((host["pid"] for host in api.hosts().values() if host["address"] in addresses), None)


def alive_addresses(head: int, token_path: str, port: int = 8265) -> set[str]:
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=10)
    try:
        token = Path(f"/proc/{head}/root{token_path}").read_text().strip()
        with network_of(head):
            connection.connect()
        connection.request("GET", NODES, headers={"Authorization": f"Bearer {token}"})
        response = connection.getresponse()
        if response.status != 200:
            return set()
        nodes = json.load(response)["data"]["result"]["result"]
        return {node["node_ip"] for node in nodes if node["state"] == "ALIVE"}
    except (OSError, http.client.HTTPException):
        return set()
    finally:
        connection.close()


def await_nodes(command: Command, count: int, head: Callable[[], int | None], token_path: str) -> dict[str, float]:
    """When each node was first listed, by address. `head` gives the pid of the head's systemd, once it has one."""
    joined: dict[str, float] = {}
    alive: set[str] = set()
    pid = None
    while len(alive) < count:
        time.sleep(INTERVAL)
        command.check()
        if time.time() - command.started > TIME_LIMIT:
            raise BenchmarkError(f"{len(alive)} of {count} nodes were alive after {TIME_LIMIT} s")
        pid = pid or head()
        alive = alive_addresses(pid, token_path) if pid else set()
        joined = {address: joined.get(address, time.time()) for address in alive} or joined
    return joined
