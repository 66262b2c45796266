"""Checks that the head refuses calls without the token, has every node run a task, and says why one does not."""

from __future__ import annotations

import json
import time
from collections.abc import Mapping
from typing import Any

from .._core.settings import NodeSettings
from .._launcher import gpu_tasks
from .._launcher.config import Node
from .._ray.dashboard import Dashboard
from .._system import milestones, network
from .._system.layout import Layout
from .._system.system import HostError, run, tail
from . import auth, container, gpu_proof, join_reports, service

_REJOIN_SECONDS = 45


def _call_driver(layout: Layout, request: Mapping[str, Any], timeout: float) -> Any:
    """Run the launcher's driver as Ray's user."""
    node = Node(str(layout.config))
    settings = node.settings
    where = {"head": "{}:{}".format(*settings["head"]), "address": settings["address"], "timeout": timeout}
    entry = container.prefix(layout)
    done = run(
        [*entry, settings["python"], layout.launcher / "node" / "driver.py"],
        env=node.environment(),
        clean=True,
        stdin=json.dumps({**request, **where}),
        user=None if entry else settings["user"],
        timeout=5 * timeout + 2 * gpu_tasks.SECONDS + 30,
    )
    if done.returncode:
        raise HostError(
            f"A driver cannot use the cluster:\n{tail(done.stderr)}\n{layout.launcher_state().get('error', '')}"
        )
    return json.loads(done.stdout.splitlines()[-1])


def run_tasks(layout: Layout, names: Mapping[str, str], timeout: float) -> dict[str, Any]:
    """Have the nodes, which `names` gives by address, run a task and open their GPUs. The `errors` are by name."""
    found = _call_driver(layout, {"prove": list(names)}, timeout)
    # With only the tag ray_verify, the driver may be an earlier release's.
    verdict = gpu_proof.judge({names[address]: each for address, each in found.get("gpus", {}).items()})
    errors = {**{names[address]: error for address, error in found["errors"].items()}, **verdict.errors}
    return {"answer": found["answer"], "ray": found["ray"], "errors": errors, "gpu_notes": verdict.notes}


def _unreachable(nodes: Mapping[str, Mapping[str, Any]], origin: str) -> dict[str, str]:
    """A node whose ports are blocked joins, and Ray drops it seconds later without saying why."""
    targets = [(node["address"], port, listening) for node in nodes.values() for port, listening in node["ports"]]
    errors = network.blocked(targets)
    # Under a head that has just restarted, workers refuse connections while they start again.
    deadline = time.monotonic() + _REJOIN_SECONDS
    while time.monotonic() < deadline and (
        refused := [key for key, error in errors.items() if isinstance(error, ConnectionRefusedError)]
    ):
        time.sleep(0.3)
        errors = {key: errors[key] for key in errors.keys() - refused}
        errors.update(network.blocked([(*key, True) for key in refused]))
    found = {}
    for name, node in nodes.items():
        closed = [
            f"{port} ({errors[node['address'], port]})"
            for port, _ in node["ports"]
            if (node["address"], port) in errors
        ]
        if closed:
            found[name] = (
                f"{origin} cannot reach {node['address']} on port {', '.join(closed)}. Open Ray's ports there."
            )
    return found


def _await_dashboard(layout: Layout, timeout: float) -> None:
    """With Redis, a restarted Ray finds the last dashboard's address, and so does not wait for the new one."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            Dashboard(layout).nodes()
            return
        except HostError:
            if time.monotonic() > deadline:
                raise
        time.sleep(0.3)


def prove(
    settings: NodeSettings, nodes: Mapping[str, Mapping[str, Any]], previous: join_reports.Progress | None = None
) -> dict[str, Any]:
    """`nodes` gives each name's `address`, and its `ports` as [port, whether something listens there].

    A node that `joins` by itself is waited for. If `previous` is given, that wait returns its `progress`, and
    the caller calls again with it.
    """
    layout = Layout(settings)
    timeout = settings["start_timeout"]
    joining = {name: node for name, node in nodes.items() if node.get("joins")}
    poll = None
    if joining and previous is not None:
        poll = join_reports.startup_progress(layout, settings, joining, previous)
    if progress := service.wait(layout, timeout, poll=poll):
        return {"progress": progress}
    # This comes before the wait for workers, which could keep an unprotected head running for minutes.
    auth.require(layout, timeout)
    if settings["redis"] and settings["role"] == "head":
        _await_dashboard(layout, timeout)
    errors, progress = join_reports.await_workers(layout, settings, joining, previous) if joining else ({}, None)
    if progress:
        return {"progress": progress}
    milestones.note("proving")
    origin = layout.node()["address"]
    present = {name: node for name, node in nodes.items() if name not in errors}
    errors.update(_unreachable(present, f"The {settings['role']} at {origin}"))
    names = {node["address"]: name for name, node in nodes.items() if name not in errors}
    found = run_tasks(layout, names, min(timeout, 60))
    errors.update(found["errors"])
    listed = Dashboard(layout).nodes() if settings["role"] == "head" else []
    found["marks"] = {
        **join_reports.milestones_by_address(layout),
        origin: {**milestones.of_launcher(layout), **milestones.noted()},
    }
    return {**found, "errors": errors, "nodes": listed, "python": layout.node()["python"]}
