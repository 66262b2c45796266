"""New workers pass artifacts on to each other, block by block, so the head sends few copies however many ask.

The head names the peer to ask and the artifact's hash. It serves a worker itself if the peers fail.
"""

from __future__ import annotations

import contextlib
import errno
import json
import os
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from .._system.download import sha256_of
from .._system.system import HostError
from . import artifacts, endpoint, tree
from .artifacts import Data

_STORE = "/var/tmp"
_TRIES = 5
_STALL_SECONDS = 60
_QUIET_SECONDS = 2.0


class Tracker:
    """This runs on the head, which serves the first few workers itself."""

    def __init__(self, state: Path) -> None:
        self._state = state
        self.tree = tree.Tree(roots=tree.FAN)
        self._digests: dict[Path, str] = {}
        self._lock = threading.Lock()

    def source(self, key: str, request: Data) -> Data | None:
        """`request` has the artifact's `name`, the client's `address`, and that of a worker that `failed` it."""
        path = artifacts.path_of(self._state, request["name"])
        with self._lock:
            if not path.exists():
                return None
            if path not in self._digests:
                self._digests[path] = sha256_of(path)
        worker = self.tree.source((key, path.name), request["address"], request["failed"])
        return {"size": path.stat().st_size, "sha256": self._digests[path], "worker": worker}


class PeerServer(endpoint.Endpoint):
    """Serves what a worker has received so far. It keeps the files open, since the process changes its user."""

    def __init__(self, address: tuple[str, int], network: str, key: str) -> None:
        super().__init__(address, network, [key])
        self.files: dict[str, BinaryIO] = {}
        self.grown, self.asked = threading.Condition(), time.monotonic()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def answer(self, kind: str, key: str, peer: str, body: bytes) -> bytes:
        request, self.asked = json.loads(body), time.monotonic()
        if not (file := self.files.get(request["name"])):
            return b""
        with self.grown:
            self.grown.wait_for(lambda: os.fstat(file.fileno()).st_size > request["offset"], 10)
        return artifacts.block(file, request)


class FromPeers(artifacts.FromHead):
    """This runs on a worker. `ask` takes the kind of a request and its body, and returns the head's answer."""

    def __init__(self, ask: Callable[[str, Data], bytes], key: str, network: str, address: str, port: int) -> None:
        super().__init__(lambda request: ask("artifact", request))
        self._ask, self._key, self._address, self._port = ask, key, address, port
        self._network = network
        self._server: PeerServer | None = None

    def _download(self, name: str, target: Path) -> None:
        # The port may be taken, openssl may be missing, or the disk may have no room for a second copy.
        with contextlib.suppress(OSError, HostError):
            if self._download_and_serve(name, target):
                return
        if self._server and (file := self._server.files.pop(name, None)):
            file.close()
        super()._download(name, target)

    def _download_and_serve(self, name: str, target: Path) -> bool:
        """Return whether `target` has the artifact's hash."""
        self._server = server = self._server or PeerServer((self._address, self._port), self._network, self._key)
        # /tmp may be in memory.
        file = server.files[name] = tempfile.TemporaryFile(dir=_STORE)  # noqa: SIM115
        source = self._fetch_blocks(server, name, file)
        file.seek(0)
        with open(target, "wb") as copy:
            shutil.copyfileobj(file, copy)
        return bool(sha256_of(target) == source["sha256"])

    def _fetch_blocks(self, server: PeerServer, name: str, file: BinaryIO) -> Data:
        failed = None
        for tries_left in range(_TRIES, -1, -1):
            source: Data = json.loads(self._ask("source", {"name": name, "address": self._address, "failed": failed}))
            if not source:
                raise HostError(artifacts.GONE)
            # The disk must hold this copy, the one to unpack, and the unpacked files.
            if shutil.disk_usage(_STORE).free < 4 * (source["size"] - file.tell()):
                raise OSError(errno.ENOSPC, "No room for a copy to pass on")
            failed = source["worker"]
            worker, moved = source["worker"] if tries_left else None, time.monotonic()
            while file.tell() < source["size"] and time.monotonic() - moved < _STALL_SECONDS:
                if not (answer := self._block(worker, {"name": name, "offset": file.tell()})):
                    break
                if len(answer) > 1:
                    file.write(answer[1:])
                    file.flush()
                    moved = time.monotonic()
                    with server.grown:
                        server.grown.notify_all()
            if file.tell() >= source["size"] or not worker:
                break
        print(f"rayfleet: the artifact {name[:12]} came from {worker or 'the head'}", file=sys.stderr, flush=True)
        return source

    def _block(self, worker: str | None, request: Data) -> bytes:
        if not worker:
            return self.ask(request)
        return endpoint.ask(f"{worker}:{self._port}", self._key, "artifact", request) or b""

    def close(self) -> None:
        """Return once the workers that this one serves have stopped asking."""
        if server := self._server:
            while time.monotonic() - server.asked < _QUIET_SECONDS:
                time.sleep(0.1)
            server.shutdown()
            server.server_close()
            for file in server.files.values():
                file.close()
            self._server = None
