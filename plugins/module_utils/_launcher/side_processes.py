"""Starts a process of Ray again when it ends, where `ray start --block` would end the whole node."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

# The node restarts if one of these ends. The raylet itself ends when one of its two agents does.
_ESSENTIAL = ("gcs_server", "raylet")
_LONGEST_PAUSE = 30


@dataclass
class _Launch:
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
    launches: dict[str, _Launch] = {}
    version_file = os.path.join(services.RAY_PATH, "_version.py")
    version = _stamp(version_file)

    def start_and_remember(command: list[str], process_type: str, *args: Any, **options: Any) -> Any:
        if process_type not in _ESSENTIAL:
            same = {**options, "env_updates": {**os.environ, **(options.get("env_updates") or {})}}
            launches[process_type] = _Launch(
                lambda: start_process(command, process_type, *args, **same), time.monotonic()
            )
        return start_process(command, process_type, *args, **options)

    def restart(self: Any, name: str, code: int) -> None:
        launch, now = launches[name], time.monotonic()
        if now - launch.started < launch.pause:
            return
        # A process that keeps failing is restarted less and less often.
        launch.pause = min(2 * launch.pause + 1, _LONGEST_PAUSE) if now - launch.started < 2 * _LONGEST_PAUSE else 0
        launch.started = now
        try:
            print(f"{name} exited with {code}; starting it again", flush=True)
            self.all_processes[name] = [launch.start()]
        except OSError as error:
            print(f"cannot start {name}: {error}", flush=True)

    def dead_essential_processes(self: Any) -> list[Any]:
        dead: list[Any] = dead_processes(self)
        # Another release may have been installed meanwhile, which must not run beside this one.
        if not dead or _stamp(version_file) != version:
            return dead
        for name, process in dead:
            if name in launches:
                restart(self, name, process.returncode)
        return [(name, process) for name, process in dead if name not in launches]

    services.start_ray_process, node.dead_processes = start_and_remember, dead_essential_processes
