"""On the controller: has the guard decide, and fetches the jobs' results before the head's disk is deleted."""

from __future__ import annotations

from typing import NamedTuple

from ...module_utils._core.settings import Settings
from ...module_utils._core.values import InputError
from ...module_utils._ray import guard
from ...module_utils._ray.guard import Disruption, RunningWork
from ...module_utils._ray.job_folders import Home, JobFolders
from ...module_utils._system.system import HostError
from .outputs import OutputFetch


class HeadState(NamedTuple):
    """What a target has found out. `folders` is None where the head's files cannot be reached."""

    running: RunningWork
    folders: JobFolders | None = None
    home: Home = Home(None)


class Approval(NamedTuple):
    lines: list[str]
    fetched: bool


def protect(disruption: Disruption, head: HeadState, settings: Settings, check: bool) -> Approval:
    """Raise InputError unless the run may go on. Nothing stops `ray_force`, so that a bill can always be ended."""
    # Whatever goes wrong with the results is for the guard to weigh, so no kind of error passes it by.
    running, force, outputs = head.running, settings["force"], None
    if disruption.erases and head.folders:
        try:
            outputs = OutputFetch(head.folders, head.home, settings)
        except Exception as error:
            running = running._replace(error=f"Its job folders cannot be read: {error}")
    try:
        lines = guard.decide(disruption, running, force, outputs.loss() if outputs else "")
        if not outputs:
            return Approval(lines, False)
        try:
            return Approval(lines + outputs.fetch(check), bool(outputs.fitting))
        except Exception as error:
            failure = f"The jobs' results cannot be fetched to {outputs.dest} (ray_outputs_dir): {error}"
            return Approval([*lines, *guard.decide(disruption, RunningWork(), force, failure), failure], False)
    except HostError as error:
        raise InputError(str(error)) from None
