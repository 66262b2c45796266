"""Finds and ends one node's processes, which `ray stop` cannot tell from those of other clusters.

They are marked by a variable that they inherit, since job drivers leave both their parent and its process group.
"""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import time

from .config import MARKER


def marked(folder: str) -> list[int]:
    """The processes of the node whose settings are in `folder`, other than this one."""
    mark = os.fsencode(f"{MARKER}={folder}")
    found = []
    if os.path.exists("/proc/self/environ"):
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError), open(f"/proc/{pid}/environ", "rb") as file:
                if mark in file.read().split(b"\0"):
                    found.append(int(pid))
    else:
        with subprocess.Popen(["ps", "-xEww", "-o", "pid=,command="], stdout=subprocess.PIPE) as ps:
            rows = ps.communicate()[0].splitlines()
        found = [int(row.split()[0]) for row in rows if mark + b" " in row + b" " and int(row.split()[0]) != ps.pid]
    return [pid for pid in found if pid != os.getpid()]


def send(pid: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)


def kill_all(folder: str) -> None:
    deadline = time.monotonic() + 10
    while (pids := marked(folder)) and time.monotonic() < deadline:
        for pid in pids:
            send(pid, signal.SIGKILL)
        time.sleep(0.05)


def open_files(folder: str) -> set[str]:
    """The files that the node's processes hold open, on systems that have /proc."""
    paths = set()
    for pid in marked(folder):
        with contextlib.suppress(OSError):
            for descriptor in os.listdir(f"/proc/{pid}/fd"):
                with contextlib.suppress(OSError):
                    paths.add(os.readlink(f"/proc/{pid}/fd/{descriptor}"))
    return paths
