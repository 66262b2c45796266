"""Asks the head's pod what a run would end or delete, and has the guard decide."""

from __future__ import annotations

import contextlib

from ....module_utils._core.values import InputError
from ....module_utils._kubernetes import ending, readiness
from ....module_utils._kubernetes.api import ApiError, Object
from ....module_utils._ray import busy, guard, jobs
from ....module_utils._ray.guard import Disruption, RunningWork
from ....module_utils._ray.job_folders import Home
from ....module_utils._system.system import HostError
from ..._commands import guard as work_guard
from ..._commands.outputs import OutputFetch
from ..._commands.target import HeadState
from .head import EndingFolders, PodDashboard
from .session import Session


def _home(dashboard: PodDashboard, job: Object | None) -> Home:
    """A RayJob's code is unpacked before the actor that runs it starts, so whatever is newer was written by the job."""
    since = busy.first_start(dashboard.request)
    if job and since:
        with contextlib.suppress(HostError):
            actors = dashboard.request("GET", "/logical/actors")["data"]["actors"].values()
            name = jobs.SUPERVISOR + job.get("status", {}).get("jobId", "")
            since = max([since, *(float(each["startTime"]) / 1000 for each in actors if each.get("name") == name)])
    return Home(since)


def _query(session: Session, disruption: Disruption, job: Object | None, cluster: Object, pod: Object) -> HeadState:
    folders = EndingFolders(session, cluster, pod, removing=disruption.change == guard.REMOVAL)
    try:
        dashboard = PodDashboard(session, cluster, pod)
    except ApiError as error:
        return HeadState(RunningWork(error=str(error)), folders)
    running = guard.query(lambda: busy.ended_by(disruption, dashboard.request))
    status = (job or {}).get("status", {})
    if status.get("jobDeploymentStatus") == "Running" and not running.names:
        # The operator may be about to submit it.
        running = running._replace(names=[status["jobId"]])
    return HeadState(running, folders, _home(dashboard, job) if disruption.erases and not running.error else Home(None))


def head_state(session: Session, disruption: Disruption, job: Object | None, cluster: Object | None) -> HeadState:
    pods = session.pods(cluster)
    if cluster and (pod := readiness.head(pods)):
        return _query(session, disruption, job, cluster, pod)
    if disruption.erases and (pod := readiness.restarting_head(pods)):
        error = f"Ray's container does not run. {readiness.unready_reason(pod)}".strip()
        return HeadState(RunningWork(error=error), stopped=True)
    return HeadState(RunningWork())


def protect(session: Session, disruption: Disruption, job: Object | None, cluster: Object | None) -> bool:
    """Raise InputError unless the run may go on. If the head's pod is to go, the jobs' results are fetched first.

    Return whether they were looked for in a claim that rayfleet has made.
    """
    if session.settings["force"] and not disruption.erases:
        return False
    head = head_state(session, disruption, job, cluster)
    try:
        approval = work_guard.protect(disruption, head, session.settings, session.changes.check)
    except InputError:
        # The pod of a job that has ended may go while it is asked.
        if job and not readiness.head(session.pods(cluster)) and not head.stopped:
            return False
        raise
    session.lines += [line for line in approval.lines if line not in session.lines]
    if disruption.erases and isinstance(head.folders, EndingFolders) and head.folders.claim:
        session.lines.append(f"The job folders stay in the PersistentVolumeClaim {head.folders.claim}.")
    return isinstance(head.folders, EndingFolders) and head.folders.has_our_claim


def fetch_results(session: Session, job: Object, cluster: Object, pod: Object) -> None:
    """Of a RayJob that has just ended. Raises InputError unless all of them are fetched."""
    try:
        home = _home(PodDashboard(session, cluster, pod), job)
        outputs = OutputFetch(EndingFolders(session, cluster, pod), home, session.settings)
        session.lines += outputs.fetch(check=False)
        failure = "That is more than ray_outputs_limit." if outputs.beyond else outputs.unreadable()
    except (HostError, InputError, OSError) as error:
        failure = str(error)
    if failure and ending.keeps_head(job):
        raise InputError(
            f"The files that the job wrote on the head were not all fetched. {failure}\nThe head's pod stays with them."
            " Fix that, or raise ray_outputs_limit, and run `down`."
        )
    if failure:
        raise InputError(
            f"The files that the job wrote on the head were not all fetched. {failure}\nThey end with the head's pod."
            " Raise ray_outputs_limit or job.ttl_seconds, set job.keep_cluster, or write to ray_storage_path."
        )
