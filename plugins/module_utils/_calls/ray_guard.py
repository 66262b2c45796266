"""What the module ray_guard does on a host."""

from __future__ import annotations

from .._core.settings import Settings
from .._diagnostics import access
from .._env.env import base_python
from .._launcher.config import FIRST_START
from .._node import owner, service
from .._ray import busy
from .._ray.dashboard import Dashboard
from .._ray.guard import Disruption, RunningWork
from .._system import code_paths
from .._system.changes import Changes
from .._system.layout import Layout
from .dispatch import Data


def run(_: Changes, settings: Settings, disruption: Data) -> Data:
    layout, planned = Layout(settings), Disruption(**disruption)
    if problem := owner.conflict(layout, settings):
        return {"foreign": problem}
    node = layout.node()
    running = busy.running_work(layout, planned) if node and service.is_active(layout) else RunningWork()
    found = {"running": running, "heads": owner.head_addresses(layout)}
    if not planned.erases or not layout.data.exists():
        return found
    files = {"root": str(layout.jobs), "python": base_python(), "words": access.as_ray(layout)}
    answers = node.get("role") == "head" and not running.error
    mark = layout.data / FIRST_START
    starts = (answers and busy.first_start(Dashboard(layout).request), mark.exists() and mark.stat().st_mtime)
    since = min(filter(None, starts), default=None)
    return {**found, **files, "home": [since, sorted(code_paths.untouched(layout))]}
