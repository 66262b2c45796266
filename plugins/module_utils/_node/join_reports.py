"""What workers that configure themselves have reported to the head."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Container, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

from .._core.settings import NodeSettings
from .._launcher.config import read_json
from .._launcher.gcs import EVICTED
from .._ray.dashboard import Dashboard
from .._system import milestones, units
from .._system.changes import Changes, to_json
from .._system.layout import Layout

# Once ray_min_workers have joined, the others get this much longer.
_GRACE_SECONDS = 120
# Progress is reported no more often than this, since each report costs the controller a call.
_PROGRESS_SECONDS = 2
# It is reported at least this often, so that the controller can ask the cloud whether the absent VMs still exist.
_SILENT_SECONDS = 30
WAS_EVICTED = "The cloud took its VM away during this run."


class Progress(TypedDict, total=False):
    """How far a wait for workers has come. The controller shows it, and passes it back to resume the wait."""

    # The workers that have not joined, each with the state that it last reported, if any.
    absent: dict[str, str | None]
    # The seconds that remain of ray_join_timeout.
    left: float


class Outcome(NamedTuple):
    """Either the wait is over, with the reason for each worker that did not join, or it has paused with `progress`."""

    errors: dict[str, str]
    progress: Progress | None = None


def folder(layout: Layout) -> Path:
    return Path("/var/lib/private", layout.join_unit)


def reports(layout: Layout) -> dict[str, dict[str, Any]]:
    """By address: the `state` (configuring, joined or failed), and the `plan` applied or the `error`."""
    if not layout.read("join.json"):
        return {}
    return {path.stem: report for path in folder(layout).glob("*.json") if (report := read_json(str(path)))}


def milestones_by_address(layout: Layout) -> dict[str, dict[str, float]]:
    timed = {address: report for address, report in reports(layout).items() if "marks" in report}
    return {
        address: milestones.of_report(report, folder(layout) / f"{address}.json") for address, report in timed.items()
    }


def errors(layout: Layout) -> dict[str, str]:
    failed = {address: report for address, report in reports(layout).items() if report["state"] == "failed"}
    return {address: f"It could not configure itself. {report['error']}" for address, report in failed.items()}


def is_evicted(node: Mapping[str, Any]) -> bool:
    """`node` is from the dashboard. An idle node ends as soon as it has notice, so its death reason counts too."""
    return bool(node["state"] == "draining" or (node["state"] == "dead" and EVICTED in node["error"]))


def clear_failures(layout: Layout, keep: Container[str]) -> None:
    """A later VM may get the address of one that failed, and must not inherit its error."""
    for address in errors(layout):
        if address not in keep:
            (folder(layout) / f"{address}.json").unlink(missing_ok=True)


def startup_progress(
    layout: Layout, settings: NodeSettings, nodes: Mapping[str, Mapping[str, Any]], previous: Progress
) -> Callable[[], Progress | None]:
    """A function to poll while the head starts, when workers report that they joined but no dashboard lists them."""
    due = time.monotonic() + _PROGRESS_SECONDS

    def poll() -> Progress | None:
        nonlocal due
        if time.monotonic() < due:
            return None
        due = time.monotonic() + 0.5
        reported, ages, head = reports(layout), milestones_by_address(layout), milestones.of_launcher(layout)
        states = {}
        for name, node in nodes.items():
            state = reported.get(node["address"], {}).get("state")
            # A report from before the head's start is for the previous head, or from an earlier VM at that address.
            if state != "joined" or ages.get(node["address"], {}).get("reported", math.inf) > head.get("launched", 0):
                states[name] = state
        if "launched" in head and len(states) < len(nodes) and states != previous.get("absent"):
            return {"absent": states, "left": previous.get("left", settings["join_timeout"])}
        return None

    return poll


def _evictions(
    layout: Layout, nodes: Mapping[str, Mapping[str, Any]], listed: Sequence[Mapping[str, Any]]
) -> dict[str, str]:
    """Only VMs that joined before this run count, since a newer VM may have the address of an evicted one."""
    evicted = {node["address"] for node in listed if is_evicted(node)}
    older = evicted & {node["address"] for node in nodes.values() if node.get("older")}
    reported = reports(layout) if older else {}
    return {address: WAS_EVICTED for address in older if reported.get(address, {}).get("state") == "joined"}


def await_workers(
    layout: Layout,
    settings: NodeSettings,
    nodes: Mapping[str, Mapping[str, Any]],
    previous: Progress | None = None,
) -> Outcome:
    """Wait until each of these workers has joined or failed.

    Given the `previous` progress, which is empty at first, return early whenever the progress differs from it.
    """
    pools = layout.read("join.json").get("pools", {})
    for node in nodes.values():
        if node.get("repaired"):
            report = to_json({"state": "joined", "plan": pools[node["pool"]]["id"]})
            Changes().write(folder(layout) / f"{node['address']}.json", report)
    began = time.monotonic()
    deadline = began + (previous or {}).get("left", settings["join_timeout"])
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
        if previous is not None and time.monotonic() - began > _PROGRESS_SECONDS:
            reported = reports(layout)
            states = {name: reported.get(address, {}).get("state") for name, address in absent.items()}
            if states != previous.get("absent") or time.monotonic() - began > _SILENT_SECONDS:
                return Outcome({}, {"absent": states, "left": deadline - time.monotonic()})
        time.sleep(0.1 + len(nodes) / 100)
    reported = reports(layout)
    late = "It did not join in time (ray_join_timeout), and {}. See its boot log."
    stages = {name: "is still installing" if at in reported else "never called the head" for name, at in absent.items()}
    return Outcome({name: failed.get(address) or late.format(stages[name]) for name, address in absent.items()})


def remove(layout: Layout, changes: Changes) -> None:
    if units.is_ours(units.UNITS / f"{layout.join_unit}.service"):
        changes.remove(folder(layout))
        changes.remove(Path("/var/lib", layout.join_unit))
    for kind in ("socket", "service"):
        units.remove(f"{layout.join_unit}.{kind}", changes)
    changes.remove(layout.bundle)
