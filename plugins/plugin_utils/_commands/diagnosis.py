"""Turns what `doctor` has measured on a cluster's hosts into findings, each with its fix."""

from __future__ import annotations

import contextlib
import importlib.metadata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from ...module_utils._core.values import listed
from .._planning import fit
from .target import Checks, Finding

Data = Mapping[str, Any]
Hosts = Mapping[str, Data]

# An eviction's deadline allows for this many seconds between two clocks.
MAX_SKEW = 2
_MAX_CONTROLLER_SKEW = 60
_PEERS = 8
# Ray's own numbers: its default share of memory, the cap on that, and the largest store that it puts on a disk.
_STORE_SHARE, _MAX_STORE, _SLOW_STORE = 0.3, 200e9, 10e9
_MIN_FREE = 100 * 2**20


def _size(amount: float) -> str:
    return f"{amount / 2**30:.1f} GiB" if amount >= 2**30 else f"{amount / 2**20:.0f} MiB"


def nodes(hosts: Hosts, errors: Mapping[str, str], head: Data) -> Iterator[Finding]:
    cluster = head.get("cluster") or {}
    alive = {node["address"] for node in cluster.get("nodes", ()) if node["state"] != "dead"}
    for name, error in errors.items():
        yield Finding(f"It cannot be examined. {error}", (name,))
    for name, host in hosts.items():
        if host["state"] == "absent":
            yield Finding("It is no node of this cluster yet. Run site.yml.", (name,))
        elif host["state"] != "running":
            why = f" It says: {host['why']}" if host["why"] else ""
            yield Finding(f"Ray is not running ({host['state']}). site.yml starts it; `logs` tells more.{why}", (name,))
        elif "nodes" in cluster and host["address"] not in alive:
            yield Finding("Ray runs here, but the head does not list it as alive. Look at the ports.", (name,))
        if host.get("token") and head.get("token") and host["token"] != head["token"]:
            yield Finding("Its token is not the head's. Run site.yml.", (name,))
    if cluster.get("error") and head["state"] == "running":
        yield Finding(cluster["error"])
    for warning in cluster.get("scaling", {}).get("warnings", ()):
        yield Finding(warning, serious=False)


def token(hosts: Hosts) -> list[Finding] | None:
    checked = {name: host["token_problem"] for name, host in hosts.items() if host["token_problem"] is not None}
    return [Finding(problem, (name,)) for name, problem in checked.items() if problem] if checked else None


def versions(hosts: Hosts, head_name: str, controller_ray: str | None) -> Iterator[Finding]:
    theirs = hosts.get(head_name, {}).get("versions") or {}
    for name, host in hosts.items():
        if host.get("env_error"):
            yield Finding(f"{host['env_error']} Run site.yml.", (name,))
        own = host.get("versions") or theirs
        differing = sorted(key for key in own.keys() & theirs.keys() if own[key] != theirs[key])
        for key in (key for key in differing if key in ("ray", "python")):
            yield Finding(
                f"{key.title()} is {own[key]}, and {theirs[key]} on {head_name}. A node with another version cannot "
                "join, now or at its next start. Run site.yml, or fix the environment that you brought.",
                (name,),
            )
        if others := [f"{key} {own[key]} against {theirs[key]}" for key in differing if key not in ("ray", "python")]:
            text = f"Packages differ from those on {head_name}: {listed(others)}. Tasks may fail on some nodes only."
            yield Finding(text, (name,), serious=False)
    if controller_ray and theirs.get("ray", controller_ray) != controller_ray:
        yield Finding(
            f"This machine has Ray {controller_ray}, and the cluster {theirs['ray']}. "
            "`ray job` works across versions, and Ray Client does not.",
            serious=False,
        )


def pairs(hosts: Hosts) -> dict[str, list[str]]:
    """The peers whose ports each host tries. The head tries all, and a worker the head and a few of each pool."""
    pools: dict[tuple[str, str], list[str]] = {}
    known = {name: host for name, host in hosts.items() if host["address"]}
    for name, host in known.items():
        pools.setdefault((host["role"], host["pool"]), []).append(name)
    plan = {}
    for place, (name, host) in enumerate(known.items()):
        turned = [pool[place % len(pool) :] + pool[: place % len(pool)] for pool in pools.values()]
        peers = [peer for pool in turned for peer in (pool if host["role"] == "head" else pool[:_PEERS])]
        plan[name] = [peer for peer in peers if peer != name]
    return plan


def ports_to_try(checkups: Hosts) -> dict[str, list[list[Any]]]:
    """For each host that has peers, their [address, port, whether something listens there]."""
    hosts = _answered(checkups)
    ports = {name: [[host["address"], *port[1:]] for port in host["ports"]] for name, host in hosts.items()}
    return {name: [port for peer in peers for port in ports[peer]] for name, peers in pairs(hosts).items() if peers}


def ports(hosts: Hosts, tried: Hosts) -> Iterator[Finding]:
    """`tried` has for each host the [address, port, error] that were `shut` to it, and its own `listening` ports."""
    by_address = {host["address"]: name for name, host in hosts.items()}
    # A worker process may have ended since its host was looked at.
    closed = {
        (hosts[name]["address"], port)
        for name, found in tried.items()
        for _, port, listened in hosts[name]["ports"]
        if listened and port not in found["listening"]
    }
    for source, found in tried.items():
        failures = [(address, port, error) for address, port, error in found["shut"] if (address, port) not in closed]
        for address in dict.fromkeys(address for address, _, _ in failures):
            target = by_address[address]
            uses = {port: use for use, port, _ in hosts[target]["ports"]}
            blocked = [f"{port} ({uses[port]}: {error})" for where, port, error in failures if where == address]
            yield Finding(
                f"A {hosts[source]['role']} cannot reach the {hosts[target]['role']} {target} at {address} on port "
                f"{', '.join(blocked)}. Open Ray's ports between them, on the hosts and in the network.",
                (source,),
            )


def offset(readings: Iterable[Sequence[float]]) -> tuple[float, float]:
    """How far a host's clock is ahead of ours, at least and at most.

    A reading is our time before a call, the host's at its start and at its end, and ours after it.
    """
    bounds = [(end - after, start - before) for before, start, end, after in readings]
    return max(low for low, _ in bounds), min(high for _, high in bounds)


def _apart(one: tuple[float, float], other: tuple[float, float]) -> float:
    """By how much `one` is surely ahead, or if negative behind. So a slow call never looks like a wrong clock."""
    return max(one[0] - other[1], 0) + min(one[1] - other[0], 0)


def clocks(offsets: Mapping[str, tuple[float, float]], head_name: str) -> Iterator[Finding]:
    def spelled(gap: float) -> str:
        return f"at least {abs(int(gap))} s {'ahead of' if gap > 0 else 'behind'}"

    fix = "Check `timedatectl`, and run an NTP client."
    for name, own in offsets.items() if head_name in offsets else ():
        if abs(gap := _apart(own, offsets[head_name])) > MAX_SKEW:
            text = f"Its clock is {spelled(gap)} that of {head_name}, which upsets deadlines and timelines. {fix}"
            yield Finding(text, (name,))
        if name == head_name and abs(gap := _apart(own, (0, 0))) > _MAX_CONTROLLER_SKEW:
            yield Finding(f"Its clock is {spelled(gap)} this machine's. {fix}", (name,), serious=False)


def shared_memory(hosts: Hosts) -> Iterator[Finding]:
    for name, shm in ((name, host["shm"]) for name, host in hosts.items() if host["shm"]):
        store = shm["store"] or min(shm["memory"] * _STORE_SHARE, _MAX_STORE)
        if shm["size"] < store:
            on_disk = bool(shm["store"]) or shm["size"] < _SLOW_STORE
            yield Finding(
                f"/dev/shm has {_size(shm['size'])}, and the object store would take {_size(store)}, so Ray "
                f"{'keeps it on the disk, which is slow' if on_disk else 'makes it smaller'}. "
                "Enlarge /dev/shm (mount -o remount,size=50% /dev/shm), or lower ray_object_store_memory.",
                (name,),
                on_disk,
            )


def disks(hosts: Hosts) -> Iterator[Finding]:
    for name, host in hosts.items():
        for problem in host.get("disk_problems", ()):
            yield Finding(f"{problem.rstrip('.')}. The node tries again at its next start.", (name,), False)
        for disk in (disk for disk in host["disks"] if disk["total"]):
            used = 1 - disk["free"] / disk["total"]
            full = used >= 0.95 or disk["free"] < _MIN_FREE or disk["no_inodes"]
            if full or used >= 0.9:
                room = "no inodes left" if disk["no_inodes"] else f"{_size(disk['free'])} free ({used:.0%} used)"
                yield Finding(
                    f"The disk of {disk['path']} has {room}. From 95% on, Ray spills no objects, and tasks that need "
                    "room fail. Free some space, or lower ray_log_size.",
                    (name,),
                    full,
                )


def drivers(hosts: Hosts) -> Iterator[Finding]:
    for name, host in hosts.items():
        if host["driver"]:
            fix = "After a driver's upgrade, reboot; after a kernel's, run site.yml."
            yield Finding(f"{host['driver'].rstrip('.')}. {fix}", (name,))


def _own_ray() -> str | None:
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        return importlib.metadata.version("ray")
    return None


def _answered(results: Hosts) -> Hosts:
    return {name: result for name, result in results.items() if "error" not in result}


def checks(checkups: Hosts, port_checks: Hosts) -> Checks:
    """Each argument has, by host, what ray_node_info has gathered or an `error`."""
    if not checkups:
        return {"Nodes": [Finding("The cluster has no head yet. site.yml makes it.", serious=False)]}
    hosts, tried = _answered(checkups), _answered(port_checks)
    errors = {name: result["error"] for name, result in (*checkups.items(), *port_checks.items()) if "error" in result}
    offsets = {name: offset(each[name]["clock"] for each in (hosts, tried) if name in each) for name in hosts}
    # Without the head, the workers are compared with one of themselves.
    first = min(hosts, key=lambda name: hosts[name]["role"] != "head", default="")
    head = hosts[first] if first and hosts[first]["role"] == "head" else {}
    cluster = head.get("cluster") or {}
    installed = any("versions" in host for host in hosts.values())
    on_hosts = {
        "Token": token(hosts),
        "Versions": versions(hosts, first, _own_ray()) if installed else None,
        "Ports": ports(hosts, tried),
        "Clocks": clocks(offsets, first),
        "/dev/shm": shared_memory(hosts),
        "Disks": disks(hosts),
        "GPU drivers": drivers(hosts),
    }
    return {
        "Nodes": nodes(hosts, errors, head),
        **(on_hosts if hosts else dict.fromkeys(on_hosts)),
        "Pending jobs": map(Finding, fit.unplaceable(cluster)) if "waiting" in cluster else None,
    }
