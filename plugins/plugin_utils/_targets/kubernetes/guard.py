"""Asks the head's pod what a run would end or delete, and has the guard decide."""

from __future__ import annotations

import contextlib

from ....module_utils._core.values import InputError
from ....module_utils._kubernetes import ending, marks, readiness
from ....module_utils._kubernetes.api import ApiError, Object, title
from ....module_utils._kubernetes.on_head import Saved
from ....module_utils._ray import busy, guard, jobs
from ....module_utils._ray.guard import Disruption, RunningWork
from ....module_utils._ray.job_folders import Home, JobFolders
from ....module_utils._system.system import HostError
from ..._commands import guard as work_guard
from ..._commands.outputs import OutputFetch
from ..._commands.target import HeadState
from . import claim_reader
from .head import EndingFolders, PodDashboard
from .session import Session

_NAMED = 5


def _home(saved: Saved, dashboard: PodDashboard | None, job: Object | None) -> Home:
    """What jobs wrote there, also in earlier pods."""
    if saved.since:
        return Home(saved.since, saved.given)
    since = busy.first_start(dashboard.request) if dashboard else None
    if dashboard and job and since:
        # A RayJob's code is unpacked before the actor that runs it starts, so whatever is newer was written by the job.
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
    if not disruption.erases:
        return HeadState(running, folders)
    try:
        saved = folders.save_home()
    except HostError as error:
        saved = Saved(missed=[f"Its job folders cannot be read: {error}"])
    home = _home(saved, None if running.error else dashboard, job)
    return HeadState(running._replace(error=running.error or " ".join(saved.missed[:_NAMED])), folders, home)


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


def protect_claim(session: Session, disruption: Disruption, claim: Object) -> None:
    """The same for a claim that is to be deleted, and that no head has open."""
    if session.changes.check:
        session.lines.append(f"Would start a pod, and fetch any results from the {title(claim)}.")
        return
    with contextlib.ExitStack() as stack:
        try:
            head = HeadState(RunningWork(), stack.enter_context(claim_reader.opened(session, claim)), claim_reader.HOME)
        except ApiError as error:
            head = HeadState(RunningWork(error=f"No head runs that has the {title(claim)}. {error}"), stopped=True)
        session.lines += work_guard.protect(disruption, head, session.settings, check=False).lines


def _fetch(session: Session, folders: JobFolders, home: Home) -> str:
    """Return why some results were not fetched."""
    outputs = OutputFetch(folders, home, session.settings)
    session.lines += outputs.fetch(check=False)
    return "That is more than ray_outputs_limit." if outputs.beyond else outputs.unreadable()


def _left_in(claim: str, failure: str) -> InputError:
    return InputError(
        f"The files that the job wrote were not all fetched. {failure}\nThey stay in the PersistentVolumeClaim {claim}."
        " Fix that, or raise ray_outputs_limit, and run `down`."
    )


def fetch_from_claim(session: Session, claim: Object) -> None:
    """The results of a RayJob whose head has gone. Raises InputError unless all of them are fetched."""
    try:
        with claim_reader.opened(session, claim) as folders:
            failure = _fetch(session, folders, claim_reader.HOME)
    except (HostError, InputError, OSError) as error:
        failure = str(error)
    if failure:
        raise _left_in(claim["metadata"]["name"], failure)


def fetch_results(session: Session, job: Object, cluster: Object, pod: Object) -> None:
    """Of a RayJob that has just ended. Raises InputError unless all of them are fetched."""
    folders = EndingFolders(session, cluster, pod)
    try:
        saved = folders.save_home()
        home = _home(saved, PodDashboard(session, cluster, pod), job)
        failure = _fetch(session, folders, home) or " ".join(saved.missed[:_NAMED])
    except (HostError, InputError, OSError) as error:
        failure = str(error)
    if folders.claim:
        session.lines.append(f"The job folders stay in the PersistentVolumeClaim {folders.claim}.")
    if failure and ending.keeps_head(job):
        raise InputError(
            f"The files that the job wrote on the head were not all fetched. {failure}\nThe head's pod stays with them."
            " Fix that, or raise ray_outputs_limit, and run `down`."
        )
    if failure and (claim := marks.annotation(pod, marks.CLAIM)):
        raise _left_in(claim, failure)
    if failure:
        raise InputError(
            f"The files that the job wrote on the head were not all fetched. {failure}\nThey end with the head's pod."
            " Raise ray_outputs_limit or job.ttl_seconds, set job.keep_cluster, or write to ray_storage_path."
        )
