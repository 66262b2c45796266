"""Runs the user's commands at a notice."""

from __future__ import annotations

import os
import pwd
import signal
import subprocess
import time
from collections.abc import Sequence
from typing import Any

from .._launcher import processes
from .._launcher.config import MARKER, NOTICE, Node
from .notice import Notice


def _as_ray(folder: str | None) -> dict[str, Any]:
    """Popen's arguments for the user and variables of our node, if there is one."""
    if not folder:
        return {"env": dict(os.environ), "cwd": "/"}
    node = Node(folder)
    entry = pwd.getpwnam(str(node.settings["user"]))
    env = {**node.environment(), "HOME": entry.pw_dir, "USER": entry.pw_name}
    # With the marker, a hook would be ended together with Ray.
    del env[MARKER]
    groups = os.getgrouplist(entry.pw_name, entry.pw_gid)
    home = entry.pw_dir if os.path.isdir(entry.pw_dir) else "/"
    return {"env": env, "cwd": home, "user": entry.pw_uid, "group": entry.pw_gid, "extra_groups": groups}


def run(commands: Sequence[str], notice: Notice, path: str, limit: float, folder: str | None) -> None:
    """In order, until `limit`. One that fails does not hold back the next."""
    options = _as_ray(folder)
    options["env"].update({NOTICE: path, "RAYFLEET_EVICTION_DEADLINE": str(int(notice.deadline))})
    for number, command in enumerate(commands, 1):
        # In a variable, since a command may hold a secret and anybody can read arguments.
        options["env"]["RAYFLEET_HOOK"] = command
        shell = ["bash", "-ec", 'eval "$RAYFLEET_HOOK"']
        with subprocess.Popen(shell, stdin=subprocess.DEVNULL, start_new_session=True, **options) as hook:
            try:
                print(f"hook {number} exited with {hook.wait(limit - time.time())}", flush=True)
            except subprocess.TimeoutExpired:
                processes.send(-hook.pid, signal.SIGKILL)
                print(f"hook {number} ran out of time and was ended; no further hook runs", flush=True)
                return
