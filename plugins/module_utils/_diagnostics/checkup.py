"""What `doctor` measures on a host. It changes nothing, and the controller judges."""

from __future__ import annotations

import contextlib
import json
import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .._autoscaler import report
from .._core import ports
from .._core.settings import ClusterSettings, NodeSettings, Settings
from .._core.versions import fingerprint
from .._launcher import gpus
from .._node import auth, container, service
from .._ray.dashboard import Dashboard
from .._storage.disks import problems as problems_of_disks
from .._system import network
from .._system.layout import Layout
from .._system.system import HostError, run, tail
from . import demand

# The others serve the node itself, people or Prometheus.
_BETWEEN_NODES = ("gcs", "raylet", "object_manager", "agent_grpc", "agent_http")
# Time for a process that has just been started again to listen.
_RESTART_SECONDS = 15
_VERSIONS = """
import importlib.metadata, json, platform
found = [*importlib.metadata.distributions()][::-1]
have = {(each.metadata["Name"] or "").lower().replace("_", "-"): each.version for each in found}
print(json.dumps({**have, "python": platform.python_version()}))
"""


def _versions(layout: Layout, node: Mapping[str, Any]) -> dict[str, Any]:
    prefix = container.prefix(layout)
    done = run([*prefix, node["python"], "-IB", "-c", _VERSIONS], user=None if prefix else node["user"], timeout=60)
    if done.returncode:
        return {"versions": {}, "env_error": f"{node['python']} does not run: {tail(done.stderr, 3)}"}
    return {"versions": json.loads(done.stdout.splitlines()[-1]), "env_error": ""}


def _listening() -> set[int]:
    """The ports that are open beyond loopback."""
    found = set()
    for table in filter(Path.exists, map(Path, ("/proc/net/tcp", "/proc/net/tcp6"))):
        for row in map(str.split, table.read_text().splitlines()[1:]):
            address, port = row[1].split(":")
            if row[3] == "0A" and not address.endswith(("0100007F", "0" * 24 + "01000000")):
                found.add(int(port, 16))
    return found


def _ports(named: Mapping[str, int], worker_ports: Sequence[int]) -> list[list[Any]]:
    """Name, number, and whether something listens there. One port stands for the range of the worker processes."""
    listening, (first, last) = _listening(), worker_ports
    sample = min((port for port in listening if first <= port <= last), default=first)
    used = {
        **{name: named[name] for name in _BETWEEN_NODES if name in named},
        f"worker processes, {first}-{last}": sample,
    }
    return [[name, port, port in listening] for name, port in used.items()]


def _disks(layout: Layout) -> list[dict[str, Any]]:
    disks: dict[int, dict[str, Any]] = {}
    for path in (layout.data / "tmp", layout.software, Path("/tmp")):
        folder = next(folder for folder in (path, *path.parents) if os.path.exists(folder))
        disk = os.statvfs(folder)
        room = {"free": disk.f_bavail * disk.f_frsize, "total": disk.f_blocks * disk.f_frsize}
        no_inodes = bool(disk.f_files) and disk.f_favail < 100
        disks.setdefault(folder.stat().st_dev, {"path": str(folder), **room, "no_inodes": no_inodes})
    return list(disks.values())


def _shared_memory(settings: NodeSettings) -> dict[str, Any] | None:
    if not os.path.isdir("/dev/shm") or "plasma-directory" in settings["start_params"]:
        return None
    shm = os.statvfs("/dev/shm")
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return {"size": shm.f_blocks * shm.f_frsize, "memory": memory, "store": settings["object_store_memory"]}


def _cluster(layout: Layout) -> dict[str, Any]:
    found: dict[str, Any] = {"scaling": report.look(layout), "error": ""}
    try:
        dashboard = Dashboard(layout)
        records = dashboard.listed("nodes")
        shapes = {record["node_id"]: record["resources_total"] for record in records}
        found["nodes"] = [{**node, "resources": shapes[node["id"]]} for node in dashboard.nodes(records)]
        found["waiting"] = demand.waiting(dashboard)
    except HostError as error:
        found["error"] = str(error)
    return found


def _token_problem(layout: Layout, node: Mapping[str, Any], settings: ClusterSettings, state: str) -> str | None:
    """Empty if calls without the token are refused, and None where that is not checked."""
    asks = node.get("role") == "head" or settings["head_address"]
    if not asks or state != "running" or node["environment"]["RAY_AUTH_MODE"] == "disabled":
        return None
    found = auth.failures(layout, _RESTART_SECONDS)
    return auth.explain(found, "Anybody who reaches it can run code.") if found else ""


def measure(settings: Settings, ssh_address: str | None) -> dict[str, Any]:
    began = time.time()
    layout = Layout(settings)
    node = layout.node()
    found: dict[str, Any] = {"role": settings["role"], "pool": settings["pool"], "state": "absent", "address": None}
    if node:
        state = layout.launcher_state() if service.is_active(layout) else {"state": "stopped"}
        found.update(state=state.get("state", "starting"), why=tail(state.get("error", ""), 5), address=node["address"])
        found.update(_versions(layout, node), token=fingerprint(layout.read_token()))
    else:
        with contextlib.suppress(HostError):
            found["address"] = network.node_address(settings["network"], ssh_address)
    named = node.get("ports") or ports.named(settings, settings["role"])
    return {
        **found,
        "ports": _ports(named, node.get("worker_ports", settings["worker_ports"])),
        "disks": _disks(layout),
        "disk_problems": problems_of_disks(layout),
        "shm": _shared_memory(settings),
        "driver": gpus.problem(gpus.policy(settings)),
        "cluster": _cluster(layout) if node.get("role") == "head" else None,
        "token_problem": _token_problem(layout, node, settings, found["state"]),
        "clock": [began, time.time()],
    }


def try_ports(targets: Sequence[Sequence[Any]]) -> dict[str, Any]:
    """`targets` are [address, port, whether a refusal counts]."""
    began = time.time()
    errors = network.blocked([(address, port, listening) for address, port, listening in targets])
    shut = [[address, port, error.strerror or str(error)] for (address, port), error in errors.items()]
    return {"shut": shut, "listening": sorted(_listening()), "clock": [began, time.time()]}
