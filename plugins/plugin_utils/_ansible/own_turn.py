"""Takes this run's turn at a cluster, and renews it in the background until it or the playbook ends."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import platform
import shlex
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, cast

from ansible import constants

from ...module_utils._core.values import InputError
from ...module_utils._core.versions import fingerprint
from ...module_utils._sharing import turns
from ...module_utils._sharing.turns import Turn
from ...module_utils._system.system import HostError, login
from .._settings import registry
from .._settings.definition import Scope
from . import on_exit
from .action import Action

_OF_A_JOB = ("ray_entrypoint", "ray_runtime_env", "ray_job_secrets")
# These are read anew in each run, but what they set up stays.
_LASTING = ("ray_autoscaler", "ray_serve_config", "ray_jupyter")
_SHAPING = [
    name.removeprefix("ray_")
    for name, setting in registry.SETTINGS.items()
    if name not in _OF_A_JOB
    and (Scope.PER_RUN not in setting.scope or Scope.AUTOSCALER in setting.scope or name.startswith(_LASTING))
]
_END_SECONDS = 5


def _markers() -> list[Path]:
    """One for each place where this run has its turn. Ansible deletes their folder when the run ends."""
    return sorted(Path(vars(constants)["DEFAULT_LOCAL_TMP"]).glob("turn-*"))


def _turn(command: str, goal: object, forced: bool) -> Turn:
    who = f"{login(os.getuid())}@{platform.node()}"
    return {"run": on_exit.run_id(), "command": command, "goal": fingerprint(goal), "who": who, "forced": forced}


def for_up(nodes: Mapping[str, Mapping[str, Any]], more: object) -> Turn:
    """`nodes` has the settings of each host or pool, and `more` is whatever else shapes the cluster."""
    shaping = {name: [settings.get(key) for key in _SHAPING] for name, settings in nodes.items()}
    # YAML also makes numbers and dates of a cluster file's keys, so they cannot be sorted.
    return _turn("up", json.dumps([dict(sorted(shaping.items())), more], default=str, skipkeys=True), forced=False)


def for_command(command: str, goal: object) -> Turn:
    return _turn(command, goal, forced=False)


def for_removal(command: str, forced: bool) -> Turn:
    """For `down` and `stop`, which can be forced so that a bill can always be ended."""
    return _turn(command, command, forced)


def current() -> Turn | None:
    return next((cast(Turn, json.loads(marker.read_text("utf-8"))) for marker in _markers()), None)


def is_on_head() -> bool:
    return any(marker.name.startswith("turn-head-") for marker in _markers())


def _keep(turn: Turn, place: str, renew: Callable[[], object], release: Callable[[], object]) -> None:
    marker = Path(vars(constants)["DEFAULT_LOCAL_TMP"], f"turn-{place}")
    is_kept = marker.exists()
    marker.write_text(json.dumps(turn), "utf-8")
    if is_kept:
        return

    def work(playbook_runs: Callable[[], bool]) -> None:
        renewed, is_reachable = time.monotonic(), True
        # `end` waits for this lock. On NFS, it needs a file that is open for writing.
        with contextlib.suppress(FileNotFoundError):
            fcntl.flock(os.open(marker, os.O_RDWR), fcntl.LOCK_EX)
        while playbook_runs() and marker.exists():
            time.sleep(0.05)
            if time.monotonic() - renewed > turns.RENEW_SECONDS:
                renewed, is_reachable = time.monotonic(), False
                with contextlib.suppress(Exception):
                    renew()
                    is_reachable = True
        if is_reachable:
            release()

    on_exit.in_background(work)


def take_here(state_dir: str, turn: Turn) -> None:
    """On this controller, where the refusal is quickest."""
    try:
        path = Path(turns.take(turns.Place.of(state_dir), turn))
    except HostError as error:
        raise InputError(str(error)) from None
    _keep(turn, f"here-{fingerprint(str(path))}", lambda: os.utime(path), path.unlink)


def keep_on_head(action: Action, turn: Turn | None, result: dict[str, Any]) -> dict[str, Any]:
    """`result` is from the call in which the task's host has given the turn. It is returned without that part."""
    if turn and (path := result.pop("turn", None)):
        run = action._low_level_execute_command
        # `down` leaves nothing, so it also removes the turn of one that was killed.
        ended = shlex.quote(path.removesuffix(turn["run"])) + "*" if turn["command"] == "down" else shlex.quote(path)
        # A reboot removes the file. The goal of an `up` is made from secrets too, and so stays off the command line.
        goal = turn["goal"] if turn["command"] in ("down", "stop") else turn["run"]
        file, again = shlex.quote(path), shlex.quote(json.dumps({**turn, "goal": goal}))
        renewal = f"touch -c {file}; test -e {file} || (umask 077; set -C; printf %s {again} > {file})"
        place = f"head-{fingerprint([str(action._connection._play_context.remote_addr), path])}"
        _keep(turn, place, lambda: run(renewal), lambda: run(f"rm -f {ended}"))
    return result


def end(wait: bool = False) -> None:
    """Let other runs have their turn. With `wait`, ours is gone from the head when this returns, if that answers."""
    deadline = time.monotonic() + _END_SECONDS
    for marker in _markers():
        with contextlib.suppress(FileNotFoundError), marker.open("r+") as file:
            marker.unlink()
            while wait and time.monotonic() < deadline:
                with contextlib.suppress(BlockingIOError):
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                time.sleep(0.02)
