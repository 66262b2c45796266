"""The tunnel of `connect`, with a relay in the place of ssh."""

from __future__ import annotations

import contextlib
import json
import os
import socket
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any, cast

from ....module_utils._core.values import InputError
from ..._access.tunnel import SOCKET, Tunnel

# The program that the tunnel's record names, in the place of ssh.
_RELAY = "false"


class PodTunnel(Tunnel):
    _orders: Mapping[str, Any] = {}

    def ensure(self, orders: Mapping[str, Any], way: str, targets: Mapping[str, int]) -> dict[str, int]:
        self._orders, named = orders, {name: f"head:{port}" for name, port in targets.items()}
        return self.ports() if self.serves(way, named) else self.open([_RELAY], way, named)

    def _control(self, order: str) -> bool:
        if self._read().get("program", _RELAY) != _RELAY:
            return super()._control(order)
        with contextlib.suppress(OSError), contextlib.chdir(self._folder), socket.socket(socket.AF_UNIX) as link:
            link.settimeout(10)
            link.connect(SOCKET)
            link.sendall(order.encode())
            return link.recv(2) == b"ok"
        return False

    def _start(self, ssh: list[str], forwards: list[str]) -> str:
        ports = [[int(each.split(":")[1]), int(each.split(":")[3])] for each in forwards]
        collections = Path(__file__).parents[len(str(__package__).split("."))]
        relay = subprocess.Popen(
            [sys.executable, "-m", f"{__package__}.relay"],
            cwd=self._folder,
            env={**os.environ, "PYTHONPATH": os.pathsep.join([str(collections), *filter(None, sys.path)])},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        with cast(IO[bytes], relay.stdin) as orders:
            orders.write(json.dumps({**self._orders, "ports": ports, "socket": SOCKET}).encode())
        problem = cast(IO[bytes], relay.stdout).read().decode(errors="replace").strip()
        if "Address already in use" in problem or self._control("check"):
            return problem
        raise InputError(f"The port-forward cannot be opened: {problem or f'exit status {relay.wait()}'}")
