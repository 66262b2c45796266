"""Both ends of a signed call: from a worker to its head, or to another worker."""

from __future__ import annotations

import contextlib
import http.client
import ipaddress
import json
import os
import socket
import threading
from collections.abc import Mapping, Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from . import wire

_MAX_BODY = 2**16


def ask(place: str, key: str, kind: str, request: Mapping[str, Any]) -> bytes | None:
    """One try at `place`, which is address:port. None if no signed answer came."""
    path, body = f"/{kind}/{os.urandom(16).hex()}", json.dumps(request).encode()
    link = http.client.HTTPConnection(place, timeout=5)
    with contextlib.suppress(OSError, http.client.HTTPException), contextlib.closing(link):
        link.connect()
        link.sock.settimeout(30)
        link.request("POST", path, body, {"Signature": wire.sign(key, path, body)})
        answer = link.getresponse()
        data = answer.read()
        if wire.is_signed(key, path, data, answer.headers.get("Signature", "")):
            return data
    return None


class _Handler(BaseHTTPRequestHandler):
    timeout = 30
    server: Endpoint

    def log_message(self, *_: Any) -> None:
        pass

    def do_GET(self) -> None:
        self.do_POST()

    def do_POST(self) -> None:
        server, peer = self.server, self.client_address[0]
        length = self.headers.get("Content-Length", "0")
        if ipaddress.ip_address(peer) not in ipaddress.ip_network(server.network) or not length.isdigit():
            return self.send_error(403)
        body = self.rfile.read(min(int(length), _MAX_BODY))
        signature = self.headers.get("Signature", "")
        key = next((key for key in server.keys if wire.is_signed(key, self.path, body, signature)), None)
        if not key:
            print(f"refused {peer}, which has none of this cluster's join keys", flush=True)
            return self.send_error(403)
        kind = self.path.split("/")[1]
        with server.blocks if kind == "parcel" else contextlib.nullcontext():
            answer = server.answer(kind, key, peer, body)
            self.send_response(200)
            self.send_header("Signature", wire.sign(key, self.path, answer))
            self.send_header("Content-Length", str(len(answer)))
            self.end_headers()
            self.wfile.write(answer)
        return None


class Endpoint(ThreadingHTTPServer):
    """Answers those in `network` who have one of `keys`. With no `address`, the caller gives it a socket."""

    request_queue_size = 128

    def __init__(self, address: tuple[str, int] | None, network: str, keys: Sequence[str]) -> None:
        super().__init__(address or ("", 0), _Handler, bind_and_activate=False)
        self.network, self.keys = network, keys
        # A block on its way out takes several times its size in memory.
        self.blocks = threading.Semaphore(16)
        if address:
            # Not server_bind, which asks DNS for a name that nothing uses.
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            self.socket.bind(address)
            self.server_activate()

    def answer(self, kind: str, key: str, peer: str, body: bytes) -> bytes:
        raise NotImplementedError
