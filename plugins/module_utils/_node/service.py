"""Starts and stops a node's launcher, under root's systemd, the user's, or detached."""

from __future__ import annotations

import signal
import time
from collections.abc import Callable
from typing import TypeVar

from .._core.settings import LayoutSettings, NodeSettings
from .._env.env import base_python
from .._launcher import processes
from .._launcher.config import Node
from .._launcher.main import NEW_HEAD
from .._ray import busy
from .._storage import node_storage
from .._system import account, network, units
from .._system.changes import Changes
from .._system.layout import Layout
from .._system.system import HostError, run, spawn
from . import redis

# The head's port is open before a worker is started, so a longer wait points to a firewall.
_HEAD_SECONDS = 10
_NEW_HEAD_SECONDS = 45

T = TypeVar("T")


def _detached_pid(layout: Layout) -> int | None:
    """The launcher's process id, unless another process has that id now."""
    pid = layout.launcher_state().get("pid")
    if not pid:
        return None
    try:
        with open(f"/proc/{pid}/cmdline", errors="replace") as file:
            command_line = file.read()
    except OSError:
        command_line = run(["ps", "-ww", "-o", "command=", "-p", pid]).stdout
    return int(pid) if str(layout.launcher) in command_line else None


def is_active(layout: Layout) -> bool:
    if manager := layout.manager:
        ours = units.is_ours(manager.folder / layout.unit)
        return ours and units.show(layout.unit, manager)["ActiveState"] in ("active", "activating")
    return _detached_pid(layout) is not None


def need(layout: Layout, digest: str) -> str:
    """What the node needs in order to run the files with this digest: `start`, `restart`, `wait` or nothing."""
    if not is_active(layout):
        return "start"
    state = layout.launcher_state()
    if state.get("digest") != digest:
        return "restart"
    return "" if state.get("state") == "running" else "wait"


def stop(layout: Layout, drain: bool) -> None:
    if manager := layout.manager:
        if manager.links and not (manager.links / layout.unit).exists():
            return
        if not drain:
            manager.ctl("stop", "--no-block", layout.unit)
            manager.ctl("kill", "--kill-who=main", "--signal=INT", layout.unit)
        manager.ctl("stop", layout.unit, failure=f"Cannot stop {layout.unit}")
        return
    if pid := _detached_pid(layout):
        processes.send(pid, signal.SIGTERM if drain else signal.SIGINT)
        deadline = time.monotonic() + layout.node().get("drain_seconds", 0) + 20
        while _detached_pid(layout):
            if time.monotonic() > deadline:
                processes.send(pid, signal.SIGKILL)
            time.sleep(0.05)
    processes.kill_all(str(layout.config))


def _launch(layout: Layout) -> None:
    layout.state.unlink(missing_ok=True)
    if layout.manager:
        layout.manager.ctl("start", layout.unit, failure=f"Cannot start {layout.unit}")
        return
    launcher = spawn([base_python(), "-IBS", layout.launcher, layout.config], log=layout.data / "launcher.log")
    # Until the launcher has reported its state, a second run would not find it and would start another.
    while not layout.launcher_state() and launcher.poll() is None:
        time.sleep(0.01)
    layout.end_reservation()


def _log_hint(layout: Layout) -> str:
    where = f"journalctl -u {layout.unit}" if layout.systemd else str(layout.data / "launcher.log")
    return f"More is in {where} and in {layout.data}/tmp/session_latest/logs."


def wait(
    layout: Layout,
    timeout: float,
    *,
    port_only: bool = False,
    head_timeout: float = _HEAD_SECONDS,
    poll: Callable[[], T | None] | None = None,
) -> T | None:
    """Wait until the node runs or, with `port_only`, until a head accepts workers. A failed start raises Ray's error.

    If `poll` returns something in the meantime, stop waiting and return that.
    """
    node = Node(str(layout.config)).settings
    began = time.monotonic()
    failures = layout.launcher_state().get("failures", 0)
    while True:
        state = layout.launcher_state()
        waited = time.monotonic() - began
        if state.get("state") == "running":
            return None
        if port_only and state.get("state") == "starting" and not network.connect_error(*node["head"]):
            return None
        if state.get("failures", 0) > failures and state["state"] == "failed" and state["error"] != NEW_HEAD:
            raise HostError(f"Ray does not start: {state['error']}\n{_log_hint(layout)}")
        if state.get("state") == "evicted":
            raise HostError(f"This node {state['error']}. It rejoins after a reboot, or when that is cancelled.")
        if state.get("state") == "waiting" and waited > head_timeout:
            raise HostError(f"This node {state['error']}. Check that the head runs, and open that port to this host.")
        if not state and waited > 15:
            journal = run(["journalctl", "--no-pager", "-n", "15", "-u", layout.unit]).stdout if layout.systemd else ""
            raise HostError(f"The launcher does not start. {_log_hint(layout)}\n{journal}")
        if waited > timeout:
            doing = f" It is {state['error']}." if state.get("state") == "preparing" else ""
            raise HostError(f"Ray did not start within ray_start_timeout, {timeout} s.{doing} {_log_hint(layout)}")
        if poll and (found := poll()):
            return found
        time.sleep(0.05)


def _require_head_reachable(head: str, ports: list[int]) -> None:
    if errors := network.blocked([(head, port, False) for port in ports]):
        listed = ", ".join(f"{port} ({error})" for (_, port), error in errors.items())
        raise HostError(f"This node cannot reach the head at {head} on port {listed}. Open Ray's ports to this host.")


def drain(settings: LayoutSettings, changes: Changes) -> None:
    """Let running tasks end, and keep the node from rejoining."""
    layout = Layout(settings)
    if is_active(layout) and changes.note("drain and stop the node"):
        stop(layout, drain=True)


def _await_first_report(layout: Layout) -> None:
    """A launcher that another run has just started has not reported its digest yet."""
    deadline = time.monotonic() + 5
    while not layout.launcher_state() and time.monotonic() < deadline:
        time.sleep(0.05)


def start(
    settings: NodeSettings, changes: Changes, head_ports: list[int], together: bool = False, head_timeout: float = 0
) -> None:
    """Run the node with its current files. A head counts as started once workers can join it.

    With `together`, the head and the workers start at the same time, and only the workers wait for the head.
    `head_timeout` replaces the usual time that a worker waits for its head.
    """
    layout = Layout(settings)
    if changes.check:
        changes.note("start the node with its new settings")
        return
    with changes.lock(layout.software, layout.mode):
        node = Node(str(layout.config))
        action = need(layout, node.digest)
        if action == "restart":
            _await_first_report(layout)
            action = need(layout, node.digest)
        if action == "restart":
            busy.recheck_restart(layout, settings)
            stop(layout, drain=True)
        if action in ("start", "restart"):
            # Redis is removed only now, since the head that has just stopped depended on it.
            if settings["redis"] != redis.PRIVATE:
                redis.remove(layout, changes)
            node_storage.switch(layout, settings, changes)
            changes.note(f"{action} the node")
            if user := node.settings.get("user"):
                account.chown_data(layout, user)
            _launch(layout)
    timeout = settings["start_timeout"]
    if together and settings["pre_start_commands"]:
        # The head opens its port only after its own pre-start commands.
        head_timeout = head_timeout or timeout
    if settings["role"] == "worker":
        _require_head_reachable(node.settings["head"][0], head_ports)
        wait(layout, timeout, head_timeout=head_timeout or (_NEW_HEAD_SECONDS if together else _HEAD_SECONDS))
    elif not together:
        wait(layout, timeout, port_only=True)
