"""Both ends of a call from a new worker to its head, or to another worker. One port takes both HTTP and TLS.

A server makes a self-signed certificate when it starts. A client fetches that over HTTP, signed with the join key as
the boot script's bundle is, and pins it. Only then does it send its request, over TLS and with the key as its login.
"""

from __future__ import annotations

import contextlib
import hmac
import http.client
import ipaddress
import json
import os
import socket
import ssl
import tempfile
import threading
from collections.abc import Mapping, Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from .._system.system import run

_MAX_BODY = 2**16
_CONNECT_SECONDS = 5
_SILENT_SECONDS = 30
# The first byte that a TLS client sends.
_HANDSHAKE = b"\x16"
_OPENSSL = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=rayfleet -keyout -"


def sign(key: str, path: str, body: bytes = b"") -> str:
    """The same signature as the boot script's. The path ends in a nonce, which ties an answer to its request."""
    return hmac.new(key.encode(), path.encode() + body, "sha256").hexdigest()


def _matches(expected: str, header: str | None) -> bool:
    return hmac.compare_digest(expected.encode(), (header or "").encode(errors="replace"))


def new_certificate() -> tuple[ssl.SSLContext, bytes]:
    """A server's context with a new key pair, and its certificate in DER. The standard library cannot make one."""
    pem = run(_OPENSSL.split(), "openssl cannot make the certificate for serving new workers").stdout
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.NamedTemporaryFile("w") as file:
        file.write(pem)
        file.flush()
        context.load_cert_chain(file.name)
    return context, ssl.PEM_cert_to_DER_cert(pem[pem.index("-----BEGIN CERTIFICATE-----") :])


def _fetch_certificate(server: str, key: str) -> bytes:
    path = f"/certificate/{os.urandom(16).hex()}"
    with contextlib.closing(http.client.HTTPConnection(server, timeout=_CONNECT_SECONDS)) as link:
        link.request("GET", path, headers={"Signature": sign(key, path)})
        answer = link.getresponse()
        certificate = answer.read()
    if not _matches(sign(key, path, certificate), answer.headers["Signature"]):
        raise ssl.SSLError("The certificate is not signed with the join key.")
    return certificate


def ask(server: str, key: str, kind: str, request: Mapping[str, Any]) -> bytes | None:
    """Make one call to `server`, which is address:port. Return None if it does not answer, or lacks the key."""
    # The pin replaces the usual checks, which need an authority, a name and a correct clock.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    link = http.client.HTTPSConnection(server, timeout=_CONNECT_SECONDS, context=context)
    with contextlib.suppress(OSError, http.client.HTTPException), contextlib.closing(link):
        pinned = _fetch_certificate(server, key)
        link.connect()
        if link.sock.getpeercert(binary_form=True) == pinned:
            link.sock.settimeout(_SILENT_SECONDS)
            link.request("POST", f"/{kind}", json.dumps(request).encode(), {"Authorization": f"Bearer {key}"})
            answer = link.getresponse()
            return answer.read() if answer.status == 200 else None
    return None


class _Handler(BaseHTTPRequestHandler):
    timeout = _SILENT_SECONDS
    disable_nagle_algorithm = True
    server: Endpoint

    def log_message(self, *_: Any) -> None:
        pass

    def do_GET(self) -> None:
        self.do_POST()

    def do_POST(self) -> None:
        server, peer = self.server, self.client_address[0]
        length = self.headers.get("Content-Length", "0")
        if not length.isdigit():
            return self.send_error(400)
        body, kind = self.rfile.read(min(int(length), _MAX_BODY)), self.path.split("/")[:2][-1]
        # A signature is no login over TLS, since anybody who saw it on the network could repeat it there.
        is_tls = isinstance(self.connection, ssl.SSLSocket)
        for key in server.keys:
            if is_tls and _matches(f"Bearer {key}", self.headers["Authorization"]):
                with server.blocks if kind == "artifact" else contextlib.nullcontext():
                    return self._send(server.answer(kind, key, peer, body))
            if not is_tls and _matches(sign(key, self.path, body), self.headers["Signature"]):
                answer = server.certificate if kind == "certificate" else server.answer_in_clear(kind, peer, body)
                return self._send(answer, Signature=sign(key, self.path, answer))
        print(f"refused {peer}, which has none of this cluster's join keys", flush=True)
        return self.send_error(403)

    def _send(self, answer: bytes, **headers: str) -> None:
        self.send_response(200)
        for name, value in {**headers, "Content-Length": str(len(answer))}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer)


class Endpoint(ThreadingHTTPServer):
    """Answers the clients in `network` that have one of `keys`. With no `address`, the caller gives it a socket."""

    request_queue_size = 128

    def __init__(self, address: tuple[str, int] | None, network: str, keys: Sequence[str]) -> None:
        self._tls, self.certificate = new_certificate()
        super().__init__(address or ("", 0), _Handler, bind_and_activate=False)
        self._network, self.keys = ipaddress.ip_network(network), keys
        # This limits the memory for blocks that are being sent.
        self.blocks = threading.Semaphore(16)
        if address:
            # server_bind would ask DNS for a name that nothing uses.
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            self.socket.bind(address)
            self.server_activate()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return ipaddress.ip_address(client_address[0]) in self._network

    def finish_request(self, request: Any, client_address: Any) -> None:
        """This runs in the connection's own thread, so a silent client holds up no other."""
        request.settimeout(_SILENT_SECONDS)
        with contextlib.suppress(ssl.SSLError, socket.timeout, ConnectionError):
            if request.recv(1, socket.MSG_PEEK) != _HANDSHAKE:
                super().finish_request(request, client_address)
                return
            with self._tls.wrap_socket(request, server_side=True) as encrypted:
                super().finish_request(encrypted, client_address)

    def answer(self, kind: str, key: str, peer: str, body: bytes) -> bytes:
        """The answer to a request over TLS."""
        raise NotImplementedError

    def answer_in_clear(self, kind: str, peer: str, body: bytes) -> bytes:
        """The answer to a signed request over HTTP. It must hold no secret."""
        return b""
