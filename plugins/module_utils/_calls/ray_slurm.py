"""What the module ray_slurm does on a login node."""

from __future__ import annotations

import os
from typing import Any

from .._core.settings import Settings
from .._diagnostics import access
from .._node import auth
from .._ray import auth_check, job_folders
from .._slurm import commands, submission, view
from .._slurm.store import Store
from .._system.changes import Changes
from .._system.layout import Layout
from .dispatch import Data


def run(changes: Changes, settings: Settings, step: str, **options: Any) -> Data:
    if step == "home":
        home, path = os.path.expanduser("~"), options["path"]
        start = path and job_folders.on_this_host(Layout(settings)).locate(path, settings["job_id"])
        return {"home": home, "mounts": access.mounts_in_dest(settings, home), "start": start}
    if step == "folders":
        return {"folders": job_folders.on_this_host(Layout(settings)).measure()}
    commands.locate()
    if step == "check":
        return submission.check(settings, **options)
    if step == "prepare":
        return submission.prepare(settings, changes, **options)
    if step == "submit":
        return submission.submit(settings, changes, **options)
    if step == "users":
        return {"found": view.users_of_folders(settings)}
    if step == "cancel":
        return {"cancelled": submission.cancel(Store(settings).latest(), changes)}
    if step == "remove":
        return submission.remove(settings, changes)
    if step == "token":
        found = view.token_failures(settings)
        return {"problem": auth.explain(found) if found else "", "open": auth_check.is_open(found)}
    if step == "follow":
        return view.follow(settings, **options)
    return view.logs(settings) if step == "logs" else view.look(settings, **options)
