"""Waits for a RayCluster or a RayJob, and says why it does not come."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable
from functools import partial

from ....module_utils._cloud.spec import HEAD
from ....module_utils._core.values import InputError
from ....module_utils._kubernetes import ending, marks, readiness, rules
from ....module_utils._kubernetes.api import ApiError, Object, title
from ....module_utils._kubernetes.restarts import Restart
from ....module_utils._kubernetes.summary import ENDS, describe_state
from ....module_utils._ray import auth_check, jobs
from ....module_utils._system.system import HostError
from ..._progress import updates
from . import claim_reader, guard, token_check
from .head import PodHead, claim_of
from .jobs_claim import JobsClaim, is_needed_to_end
from .operator import Operator
from .polling import polls, until
from .session import Session, has_token

# How long pods may fail to be created, pulled or started. That often passes by itself, as when a quota frees up.
STUCK_SECONDS = 60
# The operator writes no status for some changes, nor for one that it refuses.
_SETTLE_SECONDS = 3
# How long Kueue or KubeRay may take to begin deleting the pods of a changed cluster.
_RESTART_SECONDS = 15
_NO_CLUSTER = "the operator has made no RayCluster"


class Wait:
    """`rejected` has the operator's rejections from before this run's write, and is None if there was no write."""

    def __init__(
        self, session: Session, say: Callable[[str], None], rejected: set[tuple[str, int]] | None, restart: Restart
    ) -> None:
        self._session, self._say, self._rejected, self._restart = session, say, rejected, restart
        self._limit, self._said, self._last_healthy = session.settings["join_timeout"], "", 0.0
        # By head: its connection, and how much of the job's output has been shown.
        self._read: dict[str, tuple[PodHead | None, int]] = {}
        self._unread = ""
        # By pod. Those that had failed before this run, or had the old settings, do not count.
        self._failed: dict[str, str] = {}
        self._ignored: set[str] | None = None
        self._replaced: set[str] = set()
        # By uid: the pods that this run has deleted, and the heads whose token it has checked.
        self._deleted: set[str] = set()
        self._checked: set[str] = set()

    def _refuse_if_setup_fails(self, cluster: Object, pods: list[Object]) -> None:
        """The operator replaces such a pod at once, for ever, and no container ever backs off."""
        in_events = readiness.failed_setups(cluster, [], self._session.events())
        if self._ignored is None:
            self._ignored = set(in_events)
        self._failed.update({**in_events, **readiness.failed_setups(cluster, pods, [])})
        new = [text for name, text in self._failed.items() if name not in self._ignored | self._replaced]
        if len(new) >= 2:
            raise InputError(
                "The pods keep failing in ray_pip_packages, ray_setup_commands or ray_pre_start_commands. "
                f"The last one's output ended with:\n{new[-1]}"
            )

    def _failure(self, heading: str, job: Object | None, cluster: Object | None) -> InputError:
        session, owners = self._session, [each for each in (job, cluster) if each]
        pods, events = session.pods(cluster), session.events()
        if not any(each.get("status") for each in owners):
            heading += " Is KubeRay's operator running, and does it watch this namespace?"
            pods += Operator(session).pods()
        lines = [heading, describe_state(job, cluster), *readiness.explain(owners, pods, events)]
        return InputError("\n".join(filter(None, [*lines, *JobsClaim(session).advice()])))

    def _keep_waiting(
        self, age: float, lacking: str, job: Object | None, cluster: Object | None, pods: list[Object]
    ) -> None:
        if cluster:
            self._refuse_if_setup_fails(cluster, pods)
        if not (cluster and readiness.is_stuck(cluster, pods)):
            self._last_healthy = age
        if age > self._limit or age - self._last_healthy > STUCK_SECONDS:
            more = " ray_join_timeout sets how long to wait." if age > self._limit else ""
            name = self._session.cluster.name
            raise self._failure(f"The cluster {name} is not ready after {age:.0f} s: {lacking}.{more}", job, cluster)
        self._show_progress(age, lacking)

    def _show_progress(self, age: float, update: str) -> None:
        if age > 5 and update != self._said:
            self._said = update
            updates.waiting(self._session.mask(f"Waiting: {update}"), self._say)

    def _refuse_if_invalid(self, cluster: Object) -> None:
        if self._rejected is not None or not cluster.get("status"):
            for key, message in readiness.rejections(self._session.events(), cluster).items():
                if key not in (self._rejected or ()):
                    raise InputError(f"KubeRay's operator refuses {title(cluster)}. {message}")

    def for_operator(self, operator: Operator) -> None:
        for age in polls():
            late = [each for each in operator.deployments() if not readiness.is_rolled_out(each)]
            if not late:
                self._last_healthy = 0
                return
            pods = operator.pods()
            if not readiness.is_stuck(late[0], pods):
                self._last_healthy = age
            if age > self._limit or age - self._last_healthy > STUCK_SECONDS:
                why = readiness.explain(late, pods, self._session.events(operator.namespace))
                raise InputError(
                    "\n".join([f"KubeRay's operator, {title(late[0])}, is not ready after {age:.0f} s.", *why])
                )
            self._show_progress(age, "KubeRay's operator is not ready")

    def _replace(self, pods: list[Object]) -> bool:
        """Whether any was deleted. The head goes first, so that no new worker joins it."""
        due = {pod["metadata"]["uid"]: pod for pod in pods if pod["metadata"]["uid"] not in self._deleted}
        for pod in sorted(due.values(), key=lambda pod: readiness.group_of(pod) != HEAD):
            self._session.changes.note(f"replace {title(pod)}")
            self._session.api.delete(pod)
            self._replaced.add(pod["metadata"]["name"])
        self._deleted.update(due)
        return bool(due)

    def for_cluster(self) -> tuple[Object, list[Object]]:
        session, settings = self._session, self._session.settings
        first = {name: pool.bounds[1] for name, pool in session.cluster.pools.items()}
        for age in polls():
            cluster = session.api.get("RayCluster", session.cluster.name, session.namespace)
            if not cluster:
                break
            pods, queued = session.pods(cluster), marks.label(cluster, marks.QUEUE)
            if readiness.is_suspended(cluster):
                if not queued or settings["detach"]:
                    return cluster, pods
                self._keep_waiting(age, "it is queued, and keeps its place", None, cluster, [])
                continue
            self._refuse_if_invalid(cluster)
            generation = cluster["metadata"]["generation"]
            unseen = generation > 1 and cluster.get("status", {}).get("observedGeneration") != generation
            if self._rejected is not None and unseen and age < _SETTLE_SECONDS:
                continue
            ending = self._restart.among(pods)
            if self._restart.by_operator and ending and age < _RESTART_SECONDS:
                continue
            # Of a pool that only shrinks, KubeRay chooses the pods that go.
            with_head = ending if self._restart.head and not self._restart.by_operator else []
            if self._replace([*readiness.stale(cluster, pods), *with_head]):
                continue
            lacking = readiness.unmet_conditions(cluster, pods, first, settings["min_workers"])
            if not lacking:
                if missing := readiness.unmet_conditions(cluster, pods, first):
                    session.lines.append(f"Going on, as ray_min_workers allows, though {'; '.join(missing)}.")
                return cluster, pods
            self._keep_waiting(age, "; ".join(lacking), None, cluster, pods)
        raise InputError(f"RayCluster {session.cluster.name} was deleted by somebody else.")

    def for_token(self, cluster: Object, pods: list[Object]) -> None:
        """The dashboard and the Client server may open their ports a moment after the pod is ready."""
        if not has_token(cluster):
            return
        if not (head := readiness.head(pods)):
            raise InputError(f"The head of {title(cluster)} ended before its token could be checked. Run `up` again.")
        check = token_check.TokenCheck(self._session, cluster, head)
        for age in polls():
            if not (failures := check.failures()):
                return
            if auth_check.is_open(failures) or age > min(self._limit, STUCK_SECONDS):
                raise token_check.refusal(failures)
            self._show_progress(age, "the head does not answer the check of its token")

    def _check_jobs_token(self, cluster: Object | None, pods: list[Object]) -> None:
        """Once for each head. A head that goes meanwhile, as at the job's end, is open to nobody."""
        head = readiness.head(pods)
        if cluster and head and readiness.ray_is_ready(head) and head["metadata"]["uid"] not in self._checked:
            self._checked.add(head["metadata"]["uid"])
            try:
                self.for_token(cluster, pods)
            except InputError:
                if readiness.head(self._session.pods(cluster)):
                    raise

    def _show_output(self, job: Object, cluster: Object | None, pods: list[Object]) -> bool:
        """The job's next output, while there is a head to ask. True if there may be more at once."""
        head = readiness.head(pods)
        if not (cluster and head and job["status"].get("jobStatus")):
            return False
        reader, position = self._read.get(head["metadata"]["uid"], (None, 0))
        try:
            reader = reader or PodHead(self._session, cluster, head)
            self._read[head["metadata"]["uid"]] = reader, position
            update = jobs.follow(reader, job["status"]["jobId"], position)
        except (HostError, ApiError) as error:
            self._unread = f"The job's output cannot be read. {error}"
            return False
        self._read[head["metadata"]["uid"]], self._unread = (reader, update["position"]), ""
        self._say(self._session.mask(update["text"]))
        return bool(update["text"]) and not update["done"]

    def _left_claim(self, job: Object, cluster: Object | None) -> Object | None:
        """The claim of a job that has ended, unless its cluster is still there because the file says so."""
        session = self._session
        is_wanted = cluster and not marks.is_terminating(cluster) and not session.desired(None).needs_results
        claim = JobsClaim(session).own() if marks.annotation(rules.head(job), marks.CLAIM) and not is_wanted else None
        return claim if claim and claim["status"]["phase"] != "Pending" else None

    def _release(self, job: Object, cluster: Object | None, claim: Object | None) -> None:
        """Once the results are fetched. The next job can have a claim only when this one has gone."""
        session = self._session
        if cluster:
            session.delete(cluster)
        if not (claim and session.changes.note(f"delete {title(claim)}")):
            return
        if cluster and is_needed_to_end(cluster):
            inner = partial(session.api.get, "RayCluster", cluster["metadata"]["name"], session.namespace)
            until(lambda: not inner(), self._limit, f"the end of {title(cluster)}")
        # This run has the turn only now, and another may have started the job anew in the same claim.
        if (session.find()[0] or job)["metadata"]["uid"] == job["metadata"]["uid"]:
            session.api.delete(claim)
            claim_reader.remove_leftovers(session)
            with contextlib.suppress(InputError):
                until(lambda: not JobsClaim(session).exists(), min(self._limit, STUCK_SECONDS), "the claim's end")

    def _end(self, job: Object, cluster: Object | None, head: Object | None, is_new: bool) -> None:
        """The files of a job that failed are fetched too, since they may hold its last checkpoint."""
        session, status, claim = self._session, job["status"], self._left_claim(job, cluster)
        session.lines += filter(None, [self._unread])
        succeeded = (status["jobDeploymentStatus"], status.get("jobStatus")) == ("Complete", "SUCCEEDED")
        session.lines += [describe_state(job, cluster)] * succeeded
        try:
            if is_new and cluster and head:
                guard.fetch_results(session, job, cluster, head)
                if claim or ending.keeps_head(job):
                    self._release(job, cluster, claim)
                elif name := marks.annotation(head, marks.CLAIM):
                    session.lines.append(f"The PersistentVolumeClaim {name} stays until `down`.")
            elif claim:
                guard.fetch_from_claim(session, claim)
                self._release(job, cluster, claim)
            elif is_new and status.get("jobStatus"):
                name = claim_of(rules.head(job))
                session.lines.append(
                    f"The head is gone, and the job's files are in the PersistentVolumeClaim {name}."
                    if name
                    else "The head is gone, and with it any files that the job wrote there."
                )
        except InputError as error:
            if succeeded and not session.cluster.job.keep_cluster:
                raise
            session.lines.append(str(error))
        if not succeeded:
            raise self._failure(f"The job of the cluster {session.cluster.name} did not succeed.", job, cluster)

    def for_job_start(self) -> None:
        """Until KubeRay has a head to give the entrypoint to. A queue may hold it for any time."""
        session, started = self._session, 0.0
        for age in polls():
            job, cluster = session.require()
            if not job:
                break
            stage, pods = job.get("status", {}).get("jobDeploymentStatus"), session.pods(cluster)
            if stage in ENDS:
                raise self._failure(f"The cluster {session.cluster.name} has ended before its job began.", job, cluster)
            if stage == "Running" and cluster and (head := readiness.head(pods)) and readiness.ray_is_ready(head):
                self.for_token(cluster, pods)
                return
            if job["spec"].get("suspend"):
                started = age
                self._show_progress(age, describe_state(job, cluster))
            else:
                lacking = readiness.unmet_conditions(cluster, pods, {}) if cluster else [_NO_CLUSTER]
                self._keep_waiting(age - started, "; ".join(lacking) or "the job has not started", job, cluster, pods)
        raise InputError(f"RayJob {session.cluster.name} was deleted by somebody else.")

    def for_job(self) -> None:
        """Only its start has a time limit."""
        session, started = self._session, 0.0
        for age in polls():
            job, cluster = session.require()
            if not job:
                break
            status, pods = job.setdefault("status", {}), session.pods(cluster)
            stage = status.get("jobDeploymentStatus")
            self._check_jobs_token(cluster, pods)
            # A rerun shows and fetches what has ended before it only if the head has been kept for that.
            is_new = stage not in ENDS or self._rejected is not None or age > 0.1
            is_new |= bool(ending.keeps_head(job) and cluster and not marks.is_terminating(cluster))
            while is_new and self._show_output(job, cluster, pods):
                time.sleep(0.2)
            if stage in ENDS:
                self._end(job, cluster, readiness.head(pods), is_new)
                return
            if job["spec"].get("suspend") or status.get("jobStatus") or status.get("jobStatusCheckFailureStartTime"):
                started = age
                self._show_progress(age, f"{describe_state(job, cluster)} Ctrl-C leaves it so.")
            else:
                lacking = readiness.unmet_conditions(cluster, pods, {}) if cluster else [_NO_CLUSTER]
                self._keep_waiting(age - started, "; ".join(lacking) or "the job has not started", job, cluster, pods)
        raise InputError(f"RayJob {session.cluster.name} was deleted by somebody else.")
