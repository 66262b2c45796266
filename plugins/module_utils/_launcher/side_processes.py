"""Starts a process of Ray again when it ends, where `ray start --block` would end the whole node."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

# The node is nothing without these. The two agents are the raylet's children, and it ends when either does.
_VITAL = ("gcs_server", "raylet")
_LONGEST_PAUSE = 30


@dataclass
class _Recipe:
    start: Callable[[], Any]
    started: float
    pause: float = 0


def _stamp(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return b""


def keep_running(node: Any, services: Any) -> None:
    """Patch Ray's class Node and its module services, so that each process is started again as it first was."""
    start_process, dead_processes = services.start_ray_process, node.dead_processes
    recipes: dict[str, _Recipe] = {}
    version_file = os.path.join(services.RAY_PATH, "_version.py")
    version = _stamp(version_file)

    def start_and_remember(command: list[str], process_type: str, *args: Any, **options: Any) -> Any:
        if process_type not in _VITAL:
            same = {**options, "env_updates": {**os.environ, **(options.get("env_updates") or {})}}
            recipes[process_type] = _Recipe(
                lambda: start_process(command, process_type, *args, **same), time.monotonic()
            )
        return start_process(command, process_type, *args, **options)

    def restart(self: Any, name: str, code: int) -> None:
        recipe, now = recipes[name], time.monotonic()
        if now - recipe.started < recipe.pause:
            return
        # One that keeps failing is tried less and less often.
        recipe.pause = min(2 * recipe.pause + 1, _LONGEST_PAUSE) if now - recipe.started < 2 * _LONGEST_PAUSE else 0
        recipe.started = now
        try:
            print(f"{name} exited with {code}; starting it again", flush=True)
            self.all_processes[name] = [recipe.start()]
        except OSError as error:
            print(f"cannot start {name}: {error}", flush=True)

    def dead_vital_processes(self: Any) -> list[Any]:
        dead: list[Any] = dead_processes(self)
        # Another release may have been installed meanwhile, which must not run beside this one.
        if not dead or _stamp(version_file) != version:
            return dead
        for name, process in dead:
            if name in recipes:
                restart(self, name, process.returncode)
        return [(name, process) for name, process in dead if name not in recipes]

    services.start_ray_process, node.dead_processes = start_and_remember, dead_vital_processes
