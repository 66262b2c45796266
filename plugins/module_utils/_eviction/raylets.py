"""Finds this host's Ray nodes in the process list, and drains and ends them. Who started them does not matter."""

from __future__ import annotations

import contextlib
import os
import signal
import stat
import subprocess
import time
from typing import NamedTuple

from .._launcher import gcs, processes
from .._launcher.config import MARKER, uses_tls


class Raylet(NamedTuple):
    pid: int
    node_id: str
    gcs: str
    python: str


def _words(pid: int | str, name: str) -> list[str]:
    with open(f"/proc/{pid}/{name}", "rb") as file:
        return os.fsdecode(file.read()).split("\0")


def _pairs(words: list[str]) -> dict[str, str]:
    return dict(word.split("=", 1) for word in words if "=" in word)


def find(folder: str | None) -> list[Raylet]:
    """The raylet of our node with its settings in `folder`; with None, those that rayfleet did not start."""
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, KeyError):
            program, *words = _words(pid, "cmdline")
            if os.path.basename(program) == "raylet" and _pairs(_words(pid, "environ")).get(MARKER) == folder:
                flags = _pairs(words)
                python = flags.get("--python_worker_command", "").partition(" ")[0]
                found.append(Raylet(int(pid), flags["--node_id"], flags["--gcs-address"], python))
    return found


def _token(raylet: Raylet, env: dict[str, str], owner: int) -> str:
    """The raylet's token, from a file only if that is its user's: we are root, and must not read for anybody."""
    if env.get("RAY_AUTH_MODE", "").lower() == "disabled":
        return ""
    if env.get("RAY_AUTH_TOKEN"):
        return env["RAY_AUTH_TOKEN"]
    path = env.get("RAY_AUTH_TOKEN_PATH") or f"{env.get('HOME')}/.ray/auth_token"
    with (
        contextlib.suppress(OSError),
        open(os.open(f"/proc/{raylet.pid}/root{path}", os.O_RDONLY | os.O_NONBLOCK), errors="replace") as file,
    ):
        info = os.fstat(file.fileno())
        if stat.S_ISREG(info.st_mode) and owner in (0, info.st_uid):
            return file.read(4096).strip()
    return ""


def drain(raylet: Raylet, message: str, deadline: float) -> None:
    """Raises OSError if the node is not draining. Ray's own command is slower, but also speaks TLS."""
    env, info = _pairs(_words(raylet.pid, "environ")), os.stat(f"/proc/{raylet.pid}")
    host, _, port = raylet.gcs.rpartition(":")
    token = _token(raylet, env, info.st_uid)
    has_tls = uses_tls(env)
    if not has_tls and gcs.drain(host.strip("[]"), int(port), token, raylet.node_id, message, deadline):
        return
    # The command counts from its own start, and the deadline must have passed when the node ends.
    seconds = max(1, int(deadline - time.time()) - 5)
    command = [raylet.python, "-m", "ray.scripts.scripts", "drain-node", f"--address={raylet.gcs}"]
    command += [f"--node-id={raylet.node_id}", "--reason=DRAIN_NODE_REASON_PREEMPTION", f"--reason-message={message}"]
    command.append(f"--deadline-remaining-seconds={seconds}")
    user = {"user": info.st_uid, "group": info.st_gid, "extra_groups": []} if info.st_uid != os.geteuid() else {}
    try:
        done = subprocess.run(command, env=env, cwd="/", capture_output=True, text=True, timeout=30, **user)  # type: ignore[call-overload]
    except subprocess.TimeoutExpired:
        raise OSError("`ray drain-node` does not end") from None
    if done.returncode:
        raise OSError(f"`ray drain-node` failed: {(done.stderr or done.stdout).strip()[-300:]}")


def end(raylet: Raylet) -> None:
    """On SIGTERM a raylet signs off at the head, and its tasks run again at once. Killed, it is missed much later."""
    processes.send(raylet.pid, signal.SIGTERM)
