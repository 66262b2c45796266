"""Watches a Ray gRPC server from outside, with no traffic while all is well.

Ray's own workers take up to a minute to notice a new head, and `ray start --block` never notices a raylet that left
cleanly. A held connection breaks at once when the server dies, and TCP keepalive breaks it after a power cut.
"""

from __future__ import annotations

import socket
from collections.abc import Callable

_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_DATA, _HEADERS, _RESET, _SETTINGS, _PING, _GOAWAY, _WINDOW = 0, 1, 3, 4, 6, 7, 8
_END_STREAM = _ACK = 1
_END_HEADERS = 4


def _frame(kind: int, flags: int, stream: int, payload: bytes = b"") -> bytes:
    return len(payload).to_bytes(3, "big") + bytes([kind, flags]) + stream.to_bytes(4, "big") + payload


def _literal(text: str) -> bytes:
    """An HPACK string (RFC 7541, 5.1 and 5.2)."""
    data = text.encode()
    if len(data) < 127:
        return bytes([len(data)]) + data
    prefix, rest = [127], len(data) - 127
    while rest >= 128:
        prefix.append(rest % 128 + 128)
        rest //= 128
    return bytes([*prefix, rest]) + data


class Connection:
    """Just enough HTTP/2 to stay connected and to make one call. Methods raise OSError once the server is gone."""

    def __init__(
        self, host: str, port: int, timeout: float = 3, tls: Callable[[socket.socket], socket.socket] | None = None
    ) -> None:
        self._socket = socket.create_connection((host, port), timeout=timeout)
        if tls:
            self._socket = tls(self._socket)
        self._trailers = b""
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for option, value in (("TCP_KEEPIDLE", 3), ("TCP_KEEPINTVL", 2), ("TCP_KEEPCNT", 3)):
            if hasattr(socket, option):
                self._socket.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)
        self._socket.sendall(_PREFACE + _frame(_SETTINGS, 0, 0))

    def fileno(self) -> int:
        return self._socket.fileno()

    def close(self) -> None:
        self._socket.close()

    def _read(self, length: int) -> bytes:
        data = b""
        while len(data) < length:
            more = self._socket.recv(length - len(data))
            if not more:
                raise ConnectionResetError("the server closed the connection")
            data += more
        return data

    def receive(self) -> tuple[int, bytes]:
        """Read one frame, and answer it if the protocol asks for that."""
        header = self._read(9)
        kind, flags, payload = header[3], header[4], self._read(int.from_bytes(header[:3], "big"))
        if kind in (_SETTINGS, _PING) and not flags & _ACK:
            self._socket.sendall(_frame(kind, _ACK, 0, payload if kind == _PING else b""))
        ended = kind == _HEADERS and flags & _END_STREAM
        if ended:
            self._trailers = payload
        return _RESET if ended else kind, payload

    def call(self, method: str, token: str, request: bytes = b"") -> bytes:
        """The answer, of up to 1 GiB. One call for each connection."""
        headers = {
            ":method": "POST",
            ":scheme": "http",
            ":path": f"/ray.rpc.{method}",
            ":authority": "ray",
            "content-type": "application/grpc",
            "te": "trailers",
        }
        if token:
            headers["authorization"] = f"Bearer {token}"
        block = b"".join(b"\0" + _literal(name) + _literal(value) for name, value in headers.items())
        message = len(request).to_bytes(5, "big") + request
        # Without more room on the stream and on the connection, a server stops after 64 KiB.
        room = b"".join(_frame(_WINDOW, 0, stream, (2**30).to_bytes(4, "big")) for stream in (0, 1))
        self._socket.sendall(_frame(_HEADERS, _END_HEADERS, 1, block) + room + _frame(_DATA, _END_STREAM, 1, message))
        answer = b""
        while True:
            kind, payload = self.receive()
            if kind == _DATA:
                answer += payload
            elif kind in (_RESET, _GOAWAY):
                return answer[5:]

    def status(self) -> int | None:
        """The gRPC status that ended the call. On a new connection, gRPC spells this header out in plain text."""
        value = self._trailers.partition(_literal("grpc-status"))[2]
        digits = value[1 : 1 + value[0]] if value else b""
        return int(digits) if digits.isdigit() else None
