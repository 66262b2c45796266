"""What workers that configure themselves have reported to the head."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Container, Mapping, Sequence
from pathlib import Path
from typing import Any

from .._core.settings import Settings
from .._launcher.config import read_json
from .._ray.dashboard import Dashboard
from .._system import milestones, units
from .._system.changes import Changes, to_json
from .._system.layout import Layout

# Once enough workers have joined, the rest get this long.
_GRACE_SECONDS = 120
# Each piece of news costs the controller a call.
_NEWS_SECONDS = 2
# With no news, the controller still gets a turn to ask the cloud whether the VMs that we wait for exist.
_SILENT_SECONDS = 30
# How the eviction watcher starts the reason that it gives Ray.
EVICTED = "rayfleet: evicted"
WAS_EVICTED = "The cloud took its VM away during this run."


class News(Exception):
    """A wait has ended early to say how far the workers are. Its argument, given back as `watch`, resumes it."""


def folder(layout: Layout) -> Path:
    return Path("/var/lib/private", layout.join_unit)


def reports(layout: Layout) -> dict[str, dict[str, Any]]:
    """By address: the `state` (configuring, joined or failed), and the `plan` applied or the `error`."""
    if not layout.read("join.json"):
        return {}
    return {path.stem: report for path in folder(layout).glob("*.json") if (report := read_json(str(path)))}


def marks_by_address(layout: Layout) -> dict[str, dict[str, float]]:
    told = {address: report for address, report in reports(layout).items() if "marks" in report}
    return {
        address: milestones.of_report(report, folder(layout) / f"{address}.json") for address, report in told.items()
    }


def errors(layout: Layout) -> dict[str, str]:
    failed = {address: report for address, report in reports(layout).items() if report["state"] == "failed"}
    return {address: f"It could not configure itself. {report['error']}" for address, report in failed.items()}


def is_evicted(node: Mapping[str, Any]) -> bool:
    """Of one of the dashboard's nodes. An idle one is gone the moment it has notice, and only its last words tell."""
    return bool(node["state"] == "draining" or (node["state"] == "dead" and EVICTED in node["error"]))


def forget_failures(layout: Layout, keep: Container[str]) -> None:
    """An address passes to the next VM, which must not inherit its error."""
    for address in errors(layout):
        if address not in keep:
            (folder(layout) / f"{address}.json").unlink(missing_ok=True)


def early_news(
    layout: Layout, settings: Settings, nodes: Mapping[str, Mapping[str, Any]], watch: Mapping[str, Any]
) -> Callable[[], None]:
    """To be called while the head starts: workers join before its dashboard can list them, and say so themselves."""
    due = time.monotonic() + _NEWS_SECONDS

    def look() -> None:
        nonlocal due
        if time.monotonic() < due:
            return
        due = time.monotonic() + 0.5
        heard, ages, head = reports(layout), marks_by_address(layout), milestones.of_launcher(layout)
        states = {}
        for name, node in nodes.items():
            state = heard.get(node["address"], {}).get("state")
            # An older report is of a head that has since restarted, or of an earlier VM at that address.
            if state != "joined" or ages.get(node["address"], {}).get("reported", math.inf) > head.get("launched", 0):
                states[name] = state
        if "launched" in head and len(states) < len(nodes) and states != watch.get("absent"):
            raise News({"absent": states, "left": watch.get("left", settings["join_timeout"])})

    return look


def _evictions(
    layout: Layout, nodes: Mapping[str, Mapping[str, Any]], listed: Sequence[Mapping[str, Any]]
) -> dict[str, str]:
    """Only of VMs `older` than this run that have joined: a newer one may have the address of one that was evicted."""
    going = {node["address"] for node in listed if is_evicted(node)}
    older = going & {node["address"] for node in nodes.values() if node.get("older")}
    heard = reports(layout) if older else {}
    return {address: WAS_EVICTED for address in older if heard.get(address, {}).get("state") == "joined"}


def await_workers(
    layout: Layout,
    settings: Settings,
    nodes: Mapping[str, Mapping[str, Any]],
    watch: Mapping[str, Any] | None = None,
) -> dict[str, str]:
    """Wait until each of these workers has joined or given up, and say why of those that have not joined."""
    pools = layout.read("join.json").get("pools", {})
    for node in nodes.values():
        if node.get("repaired"):
            report = to_json({"state": "joined", "plan": pools[node["pool"]]["id"]})
            Changes().write(folder(layout) / f"{node['address']}.json", report)
    began = time.monotonic()
    deadline = began + (watch or {}).get("left", settings["join_timeout"])
    dashboard = Dashboard(layout)
    while True:
        listed = dashboard.nodes()
        alive = {node["address"] for node in listed if node["state"] == "alive"}
        failed = {**errors(layout), **_evictions(layout, nodes, listed)}
        absent = {name: node["address"] for name, node in nodes.items() if node["address"] not in alive}
        if settings["min_workers"] is not None and len(nodes) - len(absent) >= settings["min_workers"]:
            deadline = min(deadline, time.monotonic() + _GRACE_SECONDS)
        if set(absent.values()) <= set(failed) or time.monotonic() > deadline:
            break
        if watch is not None and (not watch or time.monotonic() - began > _NEWS_SECONDS):
            heard = reports(layout)
            states = {name: heard.get(address, {}).get("state") for name, address in absent.items()}
            if states != watch.get("absent") or time.monotonic() - began > _SILENT_SECONDS:
                raise News({"absent": states, "left": deadline - time.monotonic()})
        time.sleep(0.5 + len(nodes) / 200)
    heard = reports(layout)
    late = "It did not join in time (ray_join_timeout), and {}. See its boot log."
    return {
        name: failed.get(address) or late.format("is still installing" if address in heard else "never called the head")
        for name, address in absent.items()
    }


def remove(layout: Layout, changes: Changes) -> None:
    if units.is_ours(units.UNITS / f"{layout.join_unit}.service"):
        changes.remove(folder(layout))
        changes.remove(Path("/var/lib", layout.join_unit))
    for kind in ("socket", "service"):
        units.remove(f"{layout.join_unit}.{kind}", changes)
    changes.remove(layout.bundle)
