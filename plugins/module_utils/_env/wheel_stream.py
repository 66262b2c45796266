"""Both ends of the connection over which one host sends another its wheels, even while they are still arriving.

A request is one line, signed with the hosts' key. The answer is a plus sign, and for a wheel its bytes until the end.
"""

from __future__ import annotations

import contextlib
import hashlib
import hmac
import os
import socket
import socketserver
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, TypedDict

from .._system.download import sha256_of
from .._system.system import HostError
from . import env
from .locked_wheels import Wheel

_BLOCK = 2**20
_AT_ONCE = 4
# A host's source begins no later than the host itself, unless it has failed.
_SOURCE_SECONDS = 10
_CONNECT_SECONDS, _ANSWER_SECONDS, _SILENT_SECONDS = 2, 10, 120
# With more hosts than Ansible has forks, a host's clients begin long after it.
_IDLE_SECONDS = 900
_HELLO, _DONE = "hello ", "done "

Fetch = Callable[[Wheel], Iterable[bytes]]


class Route(TypedDict):
    """A host's place in the tree. Addresses are written address:port."""

    own: str
    # None for the host that asks the index.
    source: str | None
    clients: list[str]
    # On a cloud nobody knows the clients beforehand, so a host serves for this long after it has its wheels.
    open_seconds: float


class Store:
    """A host's wheels, which can be read while they arrive."""

    def __init__(self, folder: Path, wheels: Sequence[Wheel]) -> None:
        self.folder, self._wheels = folder, wheels
        self._awaited = {wheel.file for wheel in wheels}
        self._files: dict[str, BinaryIO] = {}
        self._grown = threading.Condition()

    def fill(self, fetch: Fetch) -> None:
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            list(pool.map(partial(self._get, fetch), self._wheels))

    def _get(self, fetch: Fetch, wheel: Wheel) -> None:
        path = self.folder / wheel.file
        try:
            if not path.exists() or sha256_of(path) != wheel.sha256:
                self._receive(wheel, fetch(wheel))
            whole = open(path, "rb")  # noqa: SIM115
        except Exception:
            # Whatever the cause, the clients must stop waiting, and uv will say what is wrong with the index.
            whole = None
        with self._grown:
            self._files.pop(wheel.file, None)
            self._files.update({wheel.file: whole} if whole else {})
            self._awaited.remove(wheel.file)
            self._grown.notify_all()

    def _receive(self, wheel: Wheel, blocks: Iterable[bytes]) -> None:
        digest, (descriptor, draft) = hashlib.sha256(), tempfile.mkstemp(dir=self.folder)
        file = self._files[wheel.file] = open(descriptor, "w+b")  # noqa: SIM115
        try:
            for block in blocks:
                env.require_space(self.folder, env.NEEDED_BYTES, "a new environment")
                digest.update(block)
                file.write(block)
                file.flush()
                with self._grown:
                    self._grown.notify_all()
            if digest.hexdigest() != wheel.sha256:
                raise HostError(f"{wheel.file} does not have the lock's hash.")
            os.replace(draft, self.folder / wheel.file)
        finally:
            Path(draft).unlink(missing_ok=True)

    def send(self, name: str, link: socket.socket) -> None:
        sent, is_awaited = 0, True

        def size() -> int:
            return os.fstat(self._files[name].fileno()).st_size if name in self._files else 0

        while is_awaited:
            with self._grown:
                self._grown.wait_for(lambda: name not in self._awaited or size() > sent)  # noqa: B023
                file, count, is_awaited = self._files.get(name), size() - sent, name in self._awaited
            while file and count > 0 and (more := os.sendfile(link.fileno(), file.fileno(), sent, count)):
                sent, count = sent + more, count - more


def _signed(key: str, request: str) -> bytes:
    return f"{hmac.new(key.encode(), request.encode(), 'sha256').hexdigest()} {request}\n".encode()


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 128

    def __init__(self, route: Route, key: str, store: Store) -> None:
        super().__init__(_split(route["own"]), socketserver.BaseRequestHandler)
        self._key, self._store, self._clients, self._asked = key, store, set(route["clients"]), time.monotonic()
        self._open_seconds = route["open_seconds"]
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def finish_request(self, link: Any, _: Any) -> None:
        line = link.makefile("rb").readline(1024)
        request = line.decode(errors="replace").partition(" ")[2].rstrip()
        if not hmac.compare_digest(line, _signed(self._key, request)):
            return
        self._asked = time.monotonic()
        link.sendall(b"+")
        if request.startswith(_HELLO):
            self._clients.add(request.removeprefix(_HELLO))
        elif request.startswith(_DONE):
            self._clients.discard(request.removeprefix(_DONE))
        else:
            self._store.send(request, link)

    def wait(self) -> None:
        """Until every client has its wheels, or the cluster is removed."""
        self._asked = began = time.monotonic()
        while self._store.folder.exists() and time.monotonic() - self._asked < _IDLE_SECONDS:
            if not self._clients and time.monotonic() - began >= self._open_seconds:
                return
            time.sleep(0.1)


def _split(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    return host, int(port)


def _ask(source: str, key: str, request: str) -> socket.socket:
    """The connection, ready for the rest of the answer."""
    link = socket.create_connection(_split(source), _CONNECT_SECONDS)
    link.settimeout(_ANSWER_SECONDS)
    link.sendall(_signed(key, request))
    if link.recv(1) != b"+":
        link.close()
        raise ConnectionResetError(f"{source} does not serve this run.")
    link.settimeout(_SILENT_SECONDS)
    return link


def serves(source: str, key: str, own: str) -> bool:
    """Its port may be held by the server of an interrupted run, which has another key."""
    deadline = time.monotonic() + _SOURCE_SECONDS
    while True:
        try:
            _ask(source, key, _HELLO + own).close()
            return True
        except OSError as error:
            if not isinstance(error, ConnectionRefusedError) or time.monotonic() > deadline:
                return False
        time.sleep(0.1)


def from_peer(source: str, key: str) -> Fetch:
    is_lost = threading.Event()

    def fetch(wheel: Wheel) -> Iterator[bytes]:
        if is_lost.is_set():
            return
        try:
            with _ask(source, key, wheel.file) as link, link.makefile("rb") as stream:
                yield from iter(partial(stream.read, _BLOCK), b"")
        except OSError:
            is_lost.set()

    return fetch


def say_done(source: str, key: str, own: str) -> None:
    with contextlib.suppress(OSError):
        _ask(source, key, _DONE + own).close()
