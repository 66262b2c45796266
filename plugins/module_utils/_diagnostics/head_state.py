"""On the head: the work that a run would end, and where the results are if it deletes the disk."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._core.settings import ClusterSettings
from .._env.env import base_python
from .._launcher.config import FIRST_START
from .._node import owner, service
from .._ray import busy
from .._ray.dashboard import Dashboard
from .._ray.guard import Disruption, RunningWork
from .._system import code_paths
from .._system.layout import Layout
from . import ray_user


def read(settings: ClusterSettings, disruption: Mapping[str, Any]) -> dict[str, Any]:
    layout, planned = Layout(settings), Disruption(**disruption)
    if problem := owner.conflict(layout, settings):
        return {"foreign": problem}
    node = layout.node()
    running = busy.running_work(layout, planned) if node and service.is_active(layout) else RunningWork()
    found = {"running": running, "heads": owner.head_addresses(layout)}
    if not planned.erases or not layout.data.exists():
        return found
    files = {"root": str(layout.jobs), "python": base_python(), "as_user": ray_user.prefix(layout)}
    answers = node.get("role") == "head" and not running.error
    mark = layout.data / FIRST_START
    starts = (answers and busy.first_start(Dashboard(layout).request), mark.exists() and mark.stat().st_mtime)
    since = min(filter(None, starts), default=None)
    shared = str(layout.shared) if layout.shared.is_dir() else ""
    return {**found, **files, "home": [since, sorted(code_paths.untouched(layout)), shared]}
