"""What the module ray_job does on a host."""

from __future__ import annotations

from typing import Any

from .._core.settings import Settings
from .._ray import job_folders, jobs
from .._ray.dashboard import Dashboard
from .._system.changes import Changes
from .._system.layout import Layout
from .._system.system import HostError
from .dispatch import Data


def _running(layout: Layout) -> list[str]:
    if not layout.node():
        return []
    try:
        return jobs.running(Dashboard(layout))
    except HostError:
        # A full disk may be why Ray does not answer. On the head itself, its processes show which folders are in use.
        if layout.launcher_state():
            return []
        raise


def run(changes: Changes, settings: Settings, step: str, **options: Any) -> Data:
    layout = Layout(settings)
    if step == "clear":
        running = [*_running(layout), *settings.get("waiting_jobs", ())]
        return job_folders.on_this_host(layout).clear(options["job_id"], running, changes.check)._asdict()
    dashboard = Dashboard(layout)
    if step == "submit":
        changes.note("run the job")
        return jobs.submit(dashboard, job_folders.on_this_host(layout), **options)
    if step == "follow":
        return jobs.follow(dashboard, **options)
    if step == "stop":
        return jobs.stop(dashboard, changes=changes, **options)
    return {"jobs": jobs.listing(dashboard)}
