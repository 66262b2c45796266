"""On the controller: has the guard decide, and fetches the jobs' results before the head's disk is deleted."""

from __future__ import annotations

from typing import NamedTuple

from ...module_utils._core.settings import Settings
from ...module_utils._core.values import InputError
from ...module_utils._ray import guard
from ...module_utils._ray.guard import Disruption, Sight
from ...module_utils._ray.job_folders import Home, JobFolders
from ...module_utils._system.system import HostError
from .outputs import Rescue


class Head(NamedTuple):
    """What a target has found out. `folders` is None where the head's files cannot be reached."""

    sight: Sight
    folders: JobFolders | None = None
    home: Home = Home(None)


class Leave(NamedTuple):
    lines: list[str]
    fetched: bool


def protect(disruption: Disruption, head: Head, settings: Settings, check: bool) -> Leave:
    """Raise InputError unless the run may go on. Nothing stops `ray_force`, so that a bill can always be ended."""
    # Whatever goes wrong with the results is for the guard to weigh, so no kind of error passes it by.
    sight, force, rescue = head.sight, settings["force"], None
    if disruption.erases and head.folders:
        try:
            rescue = Rescue(head.folders, head.home, settings)
        except Exception as error:
            sight = sight._replace(silence=f"Its job folders cannot be read: {error}")
    try:
        lines = guard.decide(disruption, sight, force, rescue.loss() if rescue else "")
        if not rescue:
            return Leave(lines, False)
        try:
            return Leave(lines + rescue.fetch(check), bool(rescue.fitting))
        except Exception as error:
            failure = f"The jobs' results cannot be fetched to {rescue.dest} (ray_outputs_dir): {error}"
            return Leave([*lines, *guard.decide(disruption, Sight(), force, failure), failure], False)
    except HostError as error:
        raise InputError(str(error)) from None
