"""One background ssh that brings a head's ports to this machine's loopback. It is known by its control socket alone.

Where a new login would ask for a second factor, a connection that the user has open forwards the ports in its place.
"""

from __future__ import annotations

import contextlib
import http.client
import socket
import subprocess
import tempfile
from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any

from ...module_utils._core.values import InputError
from ...module_utils._launcher.config import read_json
from ...module_utils._system.changes import Changes, to_json
from .ssh import literal

LOOPBACK = "127.0.0.1"
# ssh gets it by this name and runs in its folder, since a socket's whole path may have only 104 bytes.
SOCKET = "tunnel.sock"
_ATTEMPTS = 3


def free_port(wanted: int, taken: Container[int] = ()) -> int:
    """`wanted`, else the next one that is free."""
    for port in (*range(wanted, min(wanted + 100, 65536)), 0):
        with contextlib.suppress(OSError), socket.socket() as trial, socket.socket() as caller:
            # On macOS, binding succeeds beside a program that listens on every address.
            caller.settimeout(1)
            if port in taken or (port and caller.connect_ex((LOOPBACK, port)) == 0):
                continue
            trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            trial.bind((LOOPBACK, port))
            return int(trial.getsockname()[1])
    raise InputError(f"No port of {LOOPBACK} can be opened on this machine.")


def dashboard_status(address: str, token: str | None = None) -> int | None:
    """The HTTP status of its answer, if it gives one."""
    try:
        with contextlib.closing(http.client.HTTPConnection(address, timeout=10)) as link:
            link.request("GET", "/api/version", headers={"Authorization": f"Bearer {token}"} if token else {})
            return link.getresponse().status
    except (OSError, http.client.HTTPException):
        return None


def _flags(forwards: Mapping[int, str]) -> list[str]:
    return [f"-L{LOOPBACK}:{port}:{target}" for port, target in forwards.items()]


def _ask_master(program: str, master: str, order: str, forwards: Mapping[int, str]) -> str:
    """Give an order to the user's connection. Return why it failed, or nothing."""
    command = [program, "-F", "/dev/null", "-S", literal(master), "-O", order, *_flags(forwards), "head"]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    return (done.stderr.strip() or f"exit status {done.returncode}") if done.returncode else ""


class Tunnel:
    def __init__(self, folder: Path, changes: Changes) -> None:
        self._folder, self._changes = folder, changes
        self._record = folder / "tunnel.json"

    def _control(self, order: str) -> bool:
        if not (self._folder / SOCKET).is_socket():
            return False
        command = [self._read().get("program", "ssh"), "-F", "/dev/null", "-S", SOCKET, "-O", order, "head"]
        return subprocess.run(command, cwd=self._folder, capture_output=True).returncode == 0

    def _read(self) -> dict[str, Any]:
        return read_json(str(self._record))

    def ports(self) -> dict[str, int]:
        """Where each of the head's ports was last brought, by name."""
        return dict(self._read().get("ports", {}))

    def _is_open(self) -> bool:
        record = self._read()
        if master := record.get("master"):
            return not _ask_master(record["program"], master, "check", {})
        return self._control("check")

    def ensure(
        self, command: list[str], route: str, targets: Mapping[str, str], master: str | None = None
    ) -> dict[str, str]:
        """Return the local `HOST:PORT` for each of the `targets`. `route` is a fingerprint of how the head is reached.

        A running tunnel with the same route and targets is kept. Any other is replaced by running `command`.
        If that cannot log in, the ports go through `master`, the socket of the user's own connection.
        """
        record = self._read()
        is_current = (record.get("way"), record.get("targets")) == (route, targets) and self._is_open()
        ports = self.ports() if is_current else self._open(command, route, targets, master)
        return {name: f"{LOOPBACK}:{port}" for name, port in ports.items()}

    def _open(self, command: list[str], route: str, targets: Mapping[str, str], master: str | None) -> dict[str, int]:
        before = self.ports()
        self.close()
        changing = self._changes.note("open the tunnel")
        if changing:
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
        for _ in range(_ATTEMPTS):
            ports: dict[str, int] = {}
            for name, target in targets.items():
                ports[name] = free_port(before.get(name) or int(target.rpartition(":")[2]), ports.values())
            forwards = {ports[name]: targets[name] for name in targets}
            record = {"program": command[0], "way": route, "targets": targets, "ports": ports}
            problem = self._start(command, forwards) if changing else ""
            if problem and master and "Address already in use" not in problem:
                problem, record["master"] = _ask_master(command[0], master, "forward", forwards), master
            if not problem:
                self._changes.write(self._record, to_json(record), 0o600, show=False)
                return ports
            if "Address already in use" not in problem:
                break
        raise InputError(
            f"ssh cannot open the tunnel: {problem}\nIt needs a login that asks for no password, or a connection of "
            "yours that is open at ansible_control_path."
        )

    def _start(self, command: list[str], forwards: Mapping[int, str]) -> str:
        """Return why the tunnel could not be opened, or nothing."""
        options = ("BatchMode=yes", "ExitOnForwardFailure=yes", "ServerAliveInterval=15", "ServerAliveCountMax=4")
        words = [*(f"-o{option}" for option in options), *_flags(forwards)]
        # A pipe would stay open as long as the tunnel.
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            code = subprocess.call(
                [command[0], "-fNM", "-S", SOCKET, *words, *command[1:]],
                cwd=self._folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
            log.seek(0)
            return (log.read().strip() or f"exit status {code}") if code else ""

    def close(self) -> None:
        record = self._read()
        if record.get("master") and self._is_open() and self._changes.note("close the tunnel"):
            # The connection is the user's, and stays.
            forwards = {port: record["targets"][name] for name, port in record["ports"].items()}
            _ask_master(record["program"], record["master"], "cancel", forwards)
        if self._control("check") and self._changes.note("close the tunnel"):
            # ssh answers before it ends; a second client's connection lasts until it has let go of its ports.
            with contextlib.suppress(OSError), contextlib.chdir(self._folder), socket.socket(socket.AF_UNIX) as client:
                client.settimeout(10)
                client.connect(SOCKET)
                self._control("exit")
                while client.recv(64):
                    pass
        if (self._folder / SOCKET).is_socket():
            self._changes.remove(self._folder / SOCKET)
        if self._read():
            self._changes.remove(self._record)
