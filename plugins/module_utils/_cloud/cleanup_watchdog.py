"""Deletes the builders of a bake that ends before its last play: after Ctrl-C, or at an error that stops Ansible.

It is a process of its own, and holds the lock that keeps a second bake of the cluster away.
"""

from __future__ import annotations

import fcntl
import json
import os
import subprocess
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path
from typing import Any

from .._core.values import InputError
from .._launcher import trees
from .builders import remove_all
from .spec import Cluster

_START = """
import sys, types
sys.modules["rayfleet"] = package = types.ModuleType("rayfleet")
package.__path__ = [sys.argv[1]]
from rayfleet._cloud.cleanup_watchdog import main
main()
"""


def _address(kind: type) -> list[str]:
    return [".." + ".".join(kind.__module__.split(".")[-2:]), kind.__name__]


def _load(address: list[str]) -> Any:
    return getattr(import_module(address[0], __package__), address[1])


def post(folder: Path, pid: int, cloud: type, cluster: Cluster) -> None:
    """Watch the process `pid` for as long as `folder` exists."""
    with open(folder / "guardian.log", "a") as log:
        try:
            fcntl.flock(log, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                f"Another bake of {cluster.name} is running, or is still deleting its builders. Wait for it to end."
            ) from None
        order = {"folder": str(folder), "pid": pid, "cloud": _address(cloud), "spec": _address(type(cluster))}
        with tempfile.TemporaryFile("w+") as file:
            json.dump({**order, "cluster": {**cluster.plain(), "vars": {}}}, file, default=str)
            file.seek(0)
            command = [sys.executable, "-c", _START, str(Path(__file__).parents[1])]
            subprocess.Popen(command, stdin=file, stdout=log, stderr=log, start_new_session=True)


def dismiss(folder: Path) -> None:
    trees.remove(folder)
    if folder.parent.is_dir() and not any(folder.parent.iterdir()):
        folder.parent.rmdir()


def _is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True


def main() -> None:
    order = json.load(sys.stdin)
    while os.fstat(sys.stdout.fileno()).st_nlink:
        if not _is_running(order["pid"]):
            remove_all(_load(order["cloud"]), _load(order["spec"]).parse(order["cluster"]))
            dismiss(Path(order["folder"]))
            return
        time.sleep(0.5)
