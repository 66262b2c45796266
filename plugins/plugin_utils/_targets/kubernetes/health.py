"""Compares a cluster's pods with the nodes that Ray lists, for `status` and `doctor`."""

from __future__ import annotations

from ....module_utils._diagnostics.status import losses
from ....module_utils._kubernetes import readiness
from ....module_utils._kubernetes.api import Forbidden, Object
from ....module_utils._kubernetes.summary import describe_end, describe_state
from ....module_utils._system.system import HostError
from ..._commands import report
from ..._commands.target import Diagnosis, Finding, Status
from . import token_check
from .head import PodDashboard, PodFolders
from .session import Session, has_token


def _ended_sidecars(head: Object, of_a_job: bool) -> list[str]:
    fix = "" if of_a_job else " `up` replaces the head."
    return [
        f"The autoscaler has ended, so no pool grows or shrinks.{fix}"
        if name == "autoscaler"
        else f"The head's container {name} has ended.{fix}"
        for name in readiness.ended_sidecars(head)
    ]


class Health:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._job, self._cluster = session.require()
        self._pods = sorted(session.pods(self._cluster), key=lambda pod: readiness.group_of(pod) != "head")
        self._head = readiness.head(self._pods)
        self._suspended = readiness.is_suspended(self._job or self._cluster or {})

    def status(self) -> Status:
        session, job, cluster, pods, head = self._session, self._job, self._cluster, self._pods, self._head
        nodes, lost, problems, notes, folders = [readiness.node(pod) for pod in pods], [], [], [], []
        if cluster and head:
            problems += _ended_sidecars(head, bool(job))
            try:
                dashboard = PodDashboard(session, cluster, head)
                records = dashboard.listed("nodes")
                nodes, lost = report.merge(dashboard.nodes(records), {n["name"]: n for n in nodes}), losses(records)
            except (HostError, Forbidden) as error:
                problems.append(f"Ray was not asked, so these are the pods' states. {error}")
            try:
                folders = PodFolders(session, cluster, head).measure()
            except HostError as error:
                notes.append(f"The job folders were not measured. {error}")
        if cluster and not self._suspended:
            if not head:
                problems.append("No head runs, so no job does.")
                # A worker's readiness probe passes for a while after its head has gone.
                nodes = [{**node, "state": "missing"} if node["state"] == "alive" else node for node in nodes]
            problems += [f"Not ready: {each}." for each in readiness.unmet_conditions(cluster, pods, {})]
        if problems:
            notes += readiness.explain([each for each in (job, cluster) if each], pods, session.events())
        notes += report.events(lost, {}, {})
        notes += filter(None, [describe_state(job, cluster), describe_end(job, cluster)])
        return Status(nodes, {"events": lost}, "" if nodes else "No pod runs.", problems, notes, folders)

    def diagnose(self) -> Diagnosis:
        status, job, cluster, head = self.status(), self._job, self._cluster, self._head
        failed = job and job.get("status", {}).get("jobDeploymentStatus") in ("Failed", "ValidationFailed")
        missing = tuple(node["name"] for node in status.nodes if node["state"] == "missing")
        token = None
        if cluster and head and has_token(cluster):
            failures = token_check.TokenCheck(self._session, cluster, head).failures()
            token = [Finding(str(token_check.refusal(failures)))] if failures else []
        checks = {
            "Cluster": [Finding(describe_state(job, cluster))] if failed or self._suspended else [],
            "Pods": list(map(Finding, status.problems)),
            "Nodes": [Finding("Ray does not list it. `logs` gathers its logs and events.", missing)] if missing else [],
            "Token": token,
        }
        return Diagnosis(checks, status)
