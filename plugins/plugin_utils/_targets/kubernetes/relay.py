"""Brings ports of the head's pod to loopback. Run as a program, it is the tunnel that `connect` leaves behind."""

from __future__ import annotations

import contextlib
import json
import os
import socket
import sys
import threading
from collections.abc import Callable
from typing import Any

from ....module_utils._core.values import InputError
from ....module_utils._kubernetes import readiness
from ....module_utils._kubernetes.api import Api, Object
from ....module_utils._launcher import trees

LOOPBACK = "127.0.0.1"


def _copy(source: Any, sink: Any) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(2**16):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


class Relay:
    """`head` is asked at each connection, since a pod may be replaced. `error` is the last that a caller met."""

    def __init__(self, api: Api, head: Callable[[], Object]) -> None:
        self._api, self._head = api, head
        self.error = ""

    def listen(self, remote: int, local: int = 0) -> int:
        server = socket.create_server((LOOPBACK, local))
        threading.Thread(target=self._accept, args=(server, remote), daemon=True).start()
        return int(server.getsockname()[1])

    def _accept(self, server: socket.socket, port: int) -> None:
        while True:
            threading.Thread(target=self._serve, args=(server.accept()[0], port), daemon=True).start()

    def _serve(self, caller: socket.socket, port: int) -> None:
        with caller:
            try:
                link = self._api.forward(self._head(), port)
            except InputError as error:
                self.error = str(error)
                return
            threading.Thread(target=_copy, args=(caller, link.socket(port)), daemon=True).start()
            with contextlib.suppress(OSError):
                while data := link.socket(port).recv(2**16):
                    caller.sendall(data)
            self.error = link.error(port) or self.error
            with contextlib.suppress(OSError):
                caller.shutdown(socket.SHUT_RDWR)
            link.close()


def _serve_control_socket(name: str, callers: list[socket.socket]) -> None:
    """Until told to exit, or until the socket is deleted. A caller that gives no order stays in `callers`."""
    with socket.socket(socket.AF_UNIX) as control:
        control.bind(name)
        control.listen()
        control.settimeout(5)
        inode = os.stat(name).st_ino
        os.close(1)
        while os.path.exists(name) and os.stat(name).st_ino == inode:
            with contextlib.suppress(OSError):
                caller = control.accept()[0]
                caller.settimeout(0.2)
                callers.append(caller)
                order = caller.recv(16)
                caller.sendall(b"ok")
                if order == b"exit":
                    return
                callers.pop().close()


def main() -> None:
    """Its configuration comes on standard input. It closes standard output once it listens, or prints an error."""
    given = json.load(sys.stdin)
    waiting: list[socket.socket] = []

    def head() -> Object:
        labels = f"ray.io/cluster={given['name']},ray.io/node-type=head"
        if pod := readiness.head(api.list("Pod", given["namespace"], labels)):
            return pod
        raise InputError("No head runs.")

    with trees.temporary() as private:
        try:
            api = Api(given["kubeconfig"], given["context"], private)
            for local, remote in given["ports"]:
                Relay(api, head).listen(remote, local)
        except (InputError, OSError) as error:
            print(error)
            return
        _serve_control_socket(given["socket"], waiting)
    # Exiting closes the waiting callers' connections, which tells them that the ports are free.
    os._exit(0)


if __name__ == "__main__":
    main()
