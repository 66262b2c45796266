"""`run` on Kubernetes. A cluster that it makes is a RayJob, whose workers KubeRay deletes when the run has ended.

The head's pod stays until the results are fetched. The job goes there through exec, and so is in no manifest.
"""

from __future__ import annotations

import base64
import contextlib
import tempfile
import time
from collections.abc import Mapping
from typing import Any

from ....module_utils._core.values import InputError, refuse
from ....module_utils._jobs import run_record
from ....module_utils._jobs.run_record import Run
from ....module_utils._jobs.store import HOME
from ....module_utils._kubernetes import marks, readiness
from ....module_utils._kubernetes.additions import JOBS_PATH, JOBS_VOLUME
from ....module_utils._kubernetes.api import Object, title
from ....module_utils._kubernetes.summary import ENDS
from ....module_utils._ray import jobs
from ....module_utils._ray.guard import REMOVAL, Disruption
from ..._commands.run_site import Job, Results, RunSite, Seen
from . import pod_runs, variables
from .down import Down
from .head import PodHead
from .jobs_claim import JobsClaim
from .owners import Caller
from .pod_runs import PodRuns
from .polling import until
from .target import KubernetesTarget
from .turn import Overtaken
from .up import Up

# How long a supervisor may take to start, and the operator to see that it has ended.
_SUPERVISOR_SECONDS = 30


class KubernetesSite(RunSite):
    def __init__(self, target: KubernetesTarget) -> None:
        self._target, self._session = target, target.session
        self._reached: PodRuns | None = None
        # The job, if this command has it: a new head's pod can be given it again.
        self._job: Job | None = None
        self._latest: Run | None = None
        self._supervised = time.monotonic()

    @property
    def _pod(self) -> PodRuns:
        self._reached = self._reached or PodRuns(PodHead(self._session, *self._session.head()))
        return self._reached

    def _ray_job(self) -> Object | None:
        return self._session.api.get("RayJob", self._session.cluster.name, self._session.namespace)

    def look(self) -> Seen:
        session = self._session
        if session.settings["manifests_dir"]:
            raise refuse("ray_manifests_dir", session.settings["manifests_dir"], "Unset it: run applies the cluster")
        variables.refuse_unsupported(session.groups)
        job, cluster = session.find()
        if not (item := job or cluster):
            return Seen(True, is_new=True)
        Caller(session).require_own(item)
        if job and not marks.annotation(job, marks.RUN):
            raise InputError(
                f"{title(job)} exists, which `up` has made for its ray_entrypoint. Fetch its results and remove it "
                "with `down`, or give this cluster another name."
            )
        found = self._pod.call("look") if readiness.head(session.pods(cluster)) else None
        return Seen(bool(job), [Run.of(each) for each in found or ()])

    def _bring_up(self, for_run: bool) -> None:
        session, head = self._session, self._session.cluster.head
        mounts = {each.get("name"): each.get("mountPath") for each in head.container.get("volumeMounts") or ()}
        root = mounts.get(JOBS_VOLUME) or JOBS_PATH
        start = pod_runs.entrypoint(root, session.cluster.job.deadline_seconds or 0) if for_run else None
        given = session.settings.copy()
        # The job can be handed over only to a head that runs, so even ray_detach waits for that.
        session.settings.update(
            {"entrypoint": start, "runtime_env": {}, "job_id": pod_runs.SUPERVISOR, "detach": False}
        )
        try:
            with session.turn("up"):
                Up(session, self._target.action.say, for_run).run()
        finally:
            session.settings.update(given)
        self._target.action.say("".join(f"{line}\n" for line in self._target.notices()))
        session.lines.clear()
        session.nodes.notices.clear()

    def _store(self, job: Job, retries: int) -> Run:
        with tempfile.NamedTemporaryFile(suffix=".zip") as file:
            code_id = job.code.pack(file.name)[0].id if job.code else ""
            archive = base64.b64encode(file.read()).decode() if job.code else None
        self._pod.install()
        stored = self._pod.call(
            "hand_over", job=job.key, code=code_id, retries=retries, request=job.request, archive=archive
        )
        self._job, self._latest = job, Run.of(stored)
        self._session.changes.note(f"hand over the job {self._latest.job_id}")
        self.pick_up(self._latest)
        return self._latest

    def hand_over(self, job: Job, seen: Seen) -> Run | None:
        session = self._session
        # A claim that an earlier cluster has left may hold its results.
        had_claim = seen.is_new and bool(JobsClaim(session).own())
        try:
            self._bring_up(seen.made_by_run)
            self._reached = None
            retries = max(session.settings["job_retries"], session.cluster.job.retries or 0)
            return None if self._target.check else self._store(job, retries)
        except self._target.user_errors as error:
            if not (seen.is_new and session.changes.diff) or self._target.check or isinstance(error, Overtaken):
                raise
            session.settings["force"] = True
            session.lines.append(str(error))
            Down(session, keeps_claim=had_claim, is_unused=True).run()
            raise InputError("The job has not started, so the cluster that was made for it is removed.") from None

    def pick_up(self, run: Run) -> None:
        """The supervisor of a RayJob that runs is KubeRay's to start."""
        job, self._supervised = self._ray_job(), time.monotonic()
        if run.is_open and (not job or job.get("status", {}).get("jobDeploymentStatus") in ENDS):
            self._pod.start_supervisor()

    def _after_loss(self, run: Run) -> Mapping[str, Any]:
        """The head has a new pod, and its volume was no claim."""
        said, left = "the head's pod was lost, with the job's files", run.retries - max(len(run.attempts), 1)
        if self._job and left >= 0:
            self._store(self._job, left)
            return {"text": f"rayfleet: {said}. The job starts again.\n", "position": 0, "done": False}
        ended = run._replace(status=run_record.LOST, exit_code=1, message=f"It was lost: {said}.")
        return {"text": f"rayfleet: {said}.\n", "position": 0, "done": True, "run": ended.plain()}

    def follow(self, run: Run, position: int) -> Mapping[str, Any]:
        run = self._latest or run
        try:
            answer: Mapping[str, Any] | None = self._pod.call("follow", run_id=run.id, position=position)
            if not answer:
                return self._after_loss(run)
            self._latest = Run.of(answer["run"])
            if not answer["is_supervised"] and time.monotonic() - self._supervised > _SUPERVISOR_SECONDS:
                self.pick_up(self._latest)
        except self._target.user_errors:
            self._reached = None
            raise
        return answer

    def _await_supervisor(self, run: Run) -> None:
        """Until KubeRay has seen its end, the guard takes a RayJob for running work."""

        def has_ended() -> bool:
            return (self._ray_job() or {}).get("status", {}).get("jobDeploymentStatus", "Complete") in ENDS

        with contextlib.suppress(InputError):
            until(has_ended, _SUPERVISOR_SECONDS * (run.status != run_record.LOST), "the RayJob's end")

    def results(self, run: Run, removing: bool) -> Results:
        if removing:
            self._await_supervisor(run)
        head = self._target.head_state(Disruption(REMOVAL, erases=True))
        folders, names = self._pod.head.folders, (run.folder, *[HOME] * (run.in_home or removing))
        wanted = None if removing and not folders.claim else names
        return Results(folders, head.home, wanted, head.running.names)

    def other_jobs(self) -> list[str]:
        listed = jobs.listing(self._pod.head)["jobs"]
        active = (job["id"] for job in listed if job["status"] in jobs.ACTIVE)
        return [name for name in active if not name.startswith(pod_runs.SUPERVISOR)]

    def mark_fetched(self, run: Run) -> None:
        self._pod.call("mark_fetched", run_id=run.id)
