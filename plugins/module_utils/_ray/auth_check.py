"""Calls a head's dashboard, GCS and Client port without the token, to see that each refuses. It changes nothing."""

from __future__ import annotations

import contextlib
import http.client
import ssl
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from .._launcher.config import uses_tls
from .._launcher.watch import Connection

REFUSED, OPEN, UNKNOWN = "refused", "open", "unknown"
_TIMEOUT = 10
_OK, _UNAUTHENTICATED = 0, 16
# A ClusterInfoRequest of the type PING, which the Client server answers without starting a session.
_PING = b"\x08\x06"

Address = tuple[str, int]


class Answer(NamedTuple):
    """What one port did with a call that had no token. Only REFUSED shows that the token holds."""

    service: str
    port: int
    verdict: str
    detail: str = ""

    def __str__(self) -> str:
        where = f"{self.service} (port {self.port})"
        if self.verdict == UNKNOWN:
            return f"{where} could not be checked for its token: {self.detail}."
        return f"{where} {'accepted' if self.verdict == OPEN else 'refused'} a call without the token."


def is_open(answers: Sequence[Answer]) -> bool:
    return any(answer.verdict == OPEN for answer in answers)


def tls_of(variables: Mapping[str, str]) -> ssl.SSLContext | None:
    """The client certificate that Ray's gRPC ports ask for, if these variables turn its TLS on."""
    if not uses_tls(variables):
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # No secret is sent, so the server need not prove who it is.
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_alpn_protocols(["h2"])
    context.load_cert_chain(variables.get("RAY_TLS_SERVER_CERT", ""), variables.get("RAY_TLS_SERVER_KEY"))
    return context


def _judge(service: str, port: int, call: Callable[[], int | None], accepted: int, refused: tuple[int, ...]) -> Answer:
    try:
        status = call()
    except (OSError, http.client.HTTPException) as error:
        return Answer(service, port, UNKNOWN, str(error) or type(error).__name__)
    if status == accepted or status in refused:
        return Answer(service, port, OPEN if status == accepted else REFUSED)
    return Answer(service, port, UNKNOWN, f"it answered with the status {status}")


def _http_status(host: str, port: int) -> int:
    with contextlib.closing(http.client.HTTPConnection(host, port, timeout=_TIMEOUT)) as connection:
        connection.request("GET", "/api/version")
        return connection.getresponse().status


def _grpc_status(host: str, port: int, method: str, request: bytes, tls: ssl.SSLContext | None) -> int | None:
    with contextlib.closing(Connection(host, port, _TIMEOUT, tls.wrap_socket if tls else None)) as connection:
        connection.call(method, "", request)
        return connection.status()


def dashboard(host: str, port: int) -> Answer:
    return _judge("The dashboard", port, partial(_http_status, host, port), 200, (401, 403))


def gcs(host: str, port: int, tls: ssl.SSLContext | None = None) -> Answer:
    # The GCS gives other calls the same refusal when they lack the cluster's id, which this one hands out.
    call = partial(_grpc_status, host, port, "NodeInfoGcsService/GetClusterId", b"", tls)
    return _judge("The GCS", port, call, _OK, (_UNAUTHENTICATED,))


def client(host: str, port: int, tls: ssl.SSLContext | None = None) -> Answer:
    call = partial(_grpc_status, host, port, "RayletDriver/ClusterInfo", _PING, tls)
    return _judge("The Ray Client server", port, call, _OK, (_UNAUTHENTICATED,))


def failures(
    dashboard_at: Address, gcs_at: Address, client_at: Address, tls: ssl.SSLContext | None = None
) -> list[Answer]:
    """The answers that were not refusals. Nothing means that the token holds."""
    answers = (dashboard(*dashboard_at), gcs(*gcs_at, tls), client(*client_at, tls))
    return [answer for answer in answers if answer.verdict != REFUSED]
