"""What the module ray_sync does on a host."""

from __future__ import annotations

from .._core.settings import Settings
from .._diagnostics import access
from .._ray import job_folders
from .._system.changes import Changes
from .._system.layout import Layout
from .dispatch import Data


def run(changes: Changes, settings: Settings, path: str | None) -> Data:
    layout = Layout(settings)
    found = path and settings["role"] == "head" and job_folders.on_this_host(layout).locate(path, settings["job_id"])
    node = access.for_rsync(layout, changes)
    return {**node, "mounts": access.mounts_in_dest(settings, node["home"]), "start": found or None}
