"""Compares a desired object with the live one."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

from .._core.versions import fingerprint
from . import kueue, marks
from .kinds import amount
from .pods import Data

_EMPTY: tuple[Any, ...] = (None, "", False, {}, [])


def covers(live: Any, wanted: Any) -> bool:
    """Others may add fields to an object. The API server omits empty ones, and writes 1000m as 1."""
    if live is None:
        return wanted in _EMPTY
    if isinstance(wanted, Mapping):
        return isinstance(live, Mapping) and all(covers(live.get(key), value) for key, value in wanted.items())
    if isinstance(wanted, list):
        return isinstance(live, list) and all(any(covers(each, item) for each in live) for item in wanted)
    return bool(live == wanted or (amount(live) is not None and amount(live) == amount(wanted)))


def stamped(manifest: Data) -> Data:
    """Add a fingerprint, which shows when a field has been removed from the cluster file."""
    if manifest["kind"] == "Secret":
        return manifest
    annotations = {**manifest["metadata"].get("annotations", {}), marks.APPLIED: fingerprint(manifest)}
    return {**manifest, "metadata": {**manifest["metadata"], "annotations": annotations}}


def carried_over(manifest: Data, live: Data | None) -> Data:
    """An apply replaces the whole list of groups, in which Ray's autoscaler patches counts by index."""
    if not live or manifest["kind"] != "RayCluster":
        return manifest
    manifest = copy.deepcopy(manifest)
    manifest["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"]
    running = {group["groupName"]: group for group in live["spec"].get("workerGroupSpecs") or ()}
    groups = manifest["spec"].get("workerGroupSpecs", [])
    groups.sort(key=lambda group: [*running, group["groupName"]].index(group["groupName"]))
    for group in groups:
        if now := running.get(group["groupName"]):
            group.update({key: now[key] for key in ("scaleStrategy", "suspend") if key in now})
            if manifest["spec"].get("enableInTreeAutoscaling"):
                group["replicas"] = min(max(now.get("replicas", 0), group["minReplicas"]), group["maxReplicas"])
    if marks.label(live, marks.QUEUE):
        kueue.keep_admission(manifest, live)
    return manifest


def is_current(manifest: Data, live: Data | None) -> bool:
    if not live or marks.is_terminating(live):
        return False
    if manifest["kind"] == "Secret":
        return bool(manifest["data"] == live.get("data"))
    return covers({**live, "apiVersion": manifest["apiVersion"]}, manifest)


def outline(live: Any, wanted: Any) -> Any:
    """`live` for a diff: without the server's bookkeeping, and spelt as `wanted` is where they agree."""
    if isinstance(live, Mapping) and isinstance(wanted, Mapping):
        kept = {key: outline(live.get(key), value) for key, value in wanted.items() if key in live or value in _EMPTY}
        noise = ("status", "managedFields", "uid", "resourceVersion", "creationTimestamp", "generation", "numOfHosts")
        return {**kept, **{key: value for key, value in live.items() if key not in wanted and key not in noise}}
    if isinstance(live, list) and isinstance(wanted, list):
        return [*map(outline, live, wanted), *live[len(wanted) :]]
    return wanted if covers(live, wanted) else live
