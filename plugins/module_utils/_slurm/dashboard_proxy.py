"""A proxy to the dashboard, which listens on the head's loopback, for a user who cannot log in to the head.

It closes connections from any address that has not yet sent a request with the token. A browser cannot send the token
before it has the page, so `connect` sends such a request from the login node.
"""

from __future__ import annotations

import contextlib
import hmac
import re
import socket
import threading

_HEADER_BYTES, _HEADER_SECONDS = 16384, 10


def _relay(source: socket.socket, sink: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


class DashboardProxy:
    def __init__(self, address: tuple[str, int], dashboard_port: int, token: str) -> None:
        self._server = socket.create_server(address)
        self._dashboard_port, self._token = dashboard_port, token.encode()
        self._admitted: set[str] = set()
        self.port: int = self._server.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        while True:
            with contextlib.suppress(OSError):
                caller, (peer, _) = self._server.accept()
                threading.Thread(target=self._serve, args=(caller, peer), daemon=True).start()

    def _header(self, caller: socket.socket) -> bytes:
        data = b""
        caller.settimeout(_HEADER_SECONDS)
        while b"\r\n\r\n" not in data and len(data) < _HEADER_BYTES and (more := caller.recv(4096)):
            data += more
        caller.settimeout(None)
        return data

    def _serve(self, caller: socket.socket, peer: str) -> None:
        with caller, contextlib.suppress(OSError):
            start = b""
            if peer not in self._admitted:
                start = self._header(caller)
                shown = re.search(rb"(?i)\r\nauthorization: *bearer +(\S+)", start)
                if not shown or not hmac.compare_digest(shown[1], self._token):
                    return
                self._admitted.add(peer)
            with socket.create_connection(("127.0.0.1", self._dashboard_port)) as dashboard:
                for link in (caller, dashboard):
                    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                dashboard.sendall(start)
                threading.Thread(target=_relay, args=(caller, dashboard), daemon=True).start()
                _relay(dashboard, caller)
