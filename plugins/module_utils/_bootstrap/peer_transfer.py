"""New workers pass parcels on to each other, block by block, so the head sends few copies however many ask.

The head says whom to ask and what the whole must hash to. It serves those who fail elsewhere.
"""

from __future__ import annotations

import errno
import hashlib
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

from .._system.system import HostError
from . import artifacts, endpoint, wire
from .artifacts import Data

# How many workers the head, and each worker, feeds.
FAN = 4
# A worker that asked longer ago may be gone without a word.
_FRESH_SECONDS = 120
_STORE = "/var/tmp"
_TRIES = 5
_STALL_SECONDS = 60
_QUIET_SECONDS = 2.0


def _digest(path: Path) -> str:
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while block := file.read(2**20):
            digest.update(block)
    return digest.hexdigest()


class Tree:
    """On the head. A worker is fed by one that asked before it, so no two wait for each other."""

    def __init__(self, state: Path) -> None:
        self._state = state
        # By join key and parcel, in the order of first asking: until when each address may be named to others.
        self._askers: dict[tuple[str, str], dict[str, float]] = {}
        self._digests: dict[Path, str] = {}
        self._lock = threading.Lock()

    def source(self, key: str, request: Data) -> Data | None:
        """`request` has the parcel's `name`, the asker's `address`, and that of a worker that `failed` it."""
        path, address = artifacts.path_of(self._state, request["name"]), request["address"]
        with self._lock:
            if not path.exists():
                return None
            if path not in self._digests:
                self._digests[path] = _digest(path)
            askers, now = self._askers.setdefault((key, path.name), {}), time.monotonic()
            askers[address] = now + _FRESH_SECONDS
            if request["failed"] in askers:
                askers[request["failed"]] = 0
            before = [other for other, until in askers.items() if until > now or other == address]
            turn = before.index(address) // FAN
        whole = {"size": path.stat().st_size, "sha256": self._digests[path]}
        return {**whole, "worker": before[turn - 1] if turn else None}

    def leave(self, address: str) -> None:
        with self._lock:
            for askers in self._askers.values():
                if address in askers:
                    askers[address] = 0


class _Feeder(endpoint.Endpoint):
    """On a worker: serves what has arrived so far. From open files, since the process meanwhile acts as other users."""

    def __init__(self, address: tuple[str, int], network: str, key: str) -> None:
        super().__init__(address, network, [key])
        self.files: dict[str, BinaryIO] = {}
        self.grown, self.asked = threading.Condition(), time.monotonic()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def answer(self, kind: str, key: str, peer: str, body: bytes) -> bytes:
        request, self.asked = json.loads(body), time.monotonic()
        if not (file := self.files.get(request["name"])):
            return wire.seal(key, b"")
        with self.grown:
            self.grown.wait_for(lambda: os.fstat(file.fileno()).st_size > request["offset"], 10)
        return wire.seal(key, artifacts.block(file, request))


class Relay(artifacts.FromHead):
    """On a worker. `ask` takes the kind of a request and its body, and returns the head's answer."""

    def __init__(self, ask: Callable[[str, Data], bytes], key: str, network: str, address: str, port: int) -> None:
        super().__init__(lambda request: ask("parcel", request))
        self._ask, self._key, self._address, self._port = ask, key, address, port
        self._network = network
        self._feeder: _Feeder | None = None

    def _download(self, name: str, target: Path) -> None:
        try:
            if self._pass_on(name, target):
                return
        except OSError:
            # The port is taken, or the disk has no room for a second copy.
            pass
        if self._feeder and (file := self._feeder.files.pop(name, None)):
            file.close()
        super()._download(name, target)

    def _pass_on(self, name: str, target: Path) -> bool:
        """Whether `target` now is the parcel."""
        self._feeder = feeder = self._feeder or _Feeder((self._address, self._port), self._network, self._key)
        # /tmp may be in memory.
        file = feeder.files[name] = tempfile.TemporaryFile(dir=_STORE)  # noqa: SIM115
        told = self._gather(feeder, name, file)
        file.seek(0)
        with open(target, "wb") as copy:
            shutil.copyfileobj(file, copy)
        return bool(_digest(target) == told["sha256"])

    def _gather(self, feeder: _Feeder, name: str, file: BinaryIO) -> Data:
        failed = None
        for tries_left in range(_TRIES, -1, -1):
            told: Data = json.loads(self._ask("source", {"name": name, "address": self._address, "failed": failed}))
            if not told:
                raise HostError(artifacts.GONE)
            # For this copy, the one to unpack, and what is unpacked.
            if shutil.disk_usage(_STORE).free < 4 * (told["size"] - file.tell()):
                raise OSError(errno.ENOSPC, "No room for a copy to pass on")
            failed = told["worker"]
            worker, moved = told["worker"] if tries_left else None, time.monotonic()
            while file.tell() < told["size"] and time.monotonic() - moved < _STALL_SECONDS:
                if not (answer := self._block(worker, {"name": name, "offset": file.tell()})):
                    break
                if len(answer) > 1:
                    file.write(answer[1:])
                    file.flush()
                    moved = time.monotonic()
                    with feeder.grown:
                        feeder.grown.notify_all()
            if file.tell() >= told["size"] or not worker:
                break
        print(f"rayfleet: the parcel {name[:12]} came from {worker or 'the head'}", file=sys.stderr, flush=True)
        return told

    def _block(self, worker: str | None, request: Data) -> bytes:
        if not worker:
            return self.ask(request)
        sealed = endpoint.ask(f"{worker}:{self._port}", self._key, "parcel", request)
        return wire.unseal(self._key, sealed) if sealed else b""

    def close(self) -> None:
        """Return once those whom this worker feeds have stopped asking."""
        if feeder := self._feeder:
            while time.monotonic() - feeder.asked < _QUIET_SECONDS:
                time.sleep(0.1)
            feeder.shutdown()
            feeder.server_close()
            for file in feeder.files.values():
                file.close()
            self._feeder = None
