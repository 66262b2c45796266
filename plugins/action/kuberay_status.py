"""Sets a cluster's pods beside the nodes that Ray lists, and writes status.json."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..module_utils._core.values import InputError
from ..module_utils._diagnostics.status import losses
from ..module_utils._kubernetes import readiness
from ..module_utils._kubernetes.api import Forbidden, Object
from ..module_utils._kubernetes.standing import ending, standing
from ..module_utils._system.system import HostError
from ..plugin_utils._commands import outputs, report
from ..plugin_utils._targets.kubernetes import token_check
from ..plugin_utils._targets.kubernetes.folders import PodFolders
from ..plugin_utils._targets.kubernetes.head import PodDashboard
from ..plugin_utils._targets.kubernetes.session import KubeAction, Session


class ActionModule(KubeAction):
    def act(self, session: Session, args: Mapping[str, Any]) -> Mapping[str, Any]:
        if session.settings["all_clusters"]:
            raise InputError("ray_all_clusters is for SSH hosts. Unset it, and use: kubectl get rayclusters,rayjobs -A")
        job, cluster = session.require()
        pods = sorted(session.pods(cluster), key=lambda pod: readiness.group_of(pod) != "head")
        nodes, lost, problems, usage = [readiness.node(pod) for pod in pods], [], [], []
        head, suspended = readiness.head(pods), readiness.is_suspended(job or cluster or {})
        if cluster and head:
            problems += _ended_sidecars(head, bool(job))
            try:
                dashboard = PodDashboard(session, cluster, head)
                records = dashboard.listed("nodes")
                nodes, lost = report.merge(dashboard.nodes(records), {n["name"]: n for n in nodes}), losses(records)
            except (HostError, Forbidden) as error:
                problems.append(f"Ray was not asked, so these are the pods' states. {error}")
            try:
                usage = outputs.usage(PodFolders(session, cluster, head).measure())
            except HostError as error:
                usage = [f"The job folders were not measured. {error}"]
        if cluster and not suspended:
            if not head:
                problems.append("No head runs, so no job does.")
                # A worker's probe passes for a while after its head has gone.
                nodes = [{**node, "state": "missing"} if node["state"] == "alive" else node for node in nodes]
            problems += [f"Not ready: {each}." for each in readiness.unmet_conditions(cluster, pods, {})]
        if problems:
            problems += readiness.explain([each for each in (job, cluster) if each], pods, session.events())
        session.cache.write_status(nodes, events=lost)
        lines = [report.table(nodes) if nodes else "No pod runs.", *report.events(lost, {}, {})]
        session.lines += [*lines, *usage, *filter(None, [standing(job, cluster), ending(job, cluster)]), *problems]
        if args.get("strict"):
            missing = [node["name"] for node in nodes if node["state"] == "missing"]
            failed = job and job.get("status", {}).get("jobDeploymentStatus") in ("Failed", "ValidationFailed")
            due = cluster and head and token_check.is_due(cluster) and token_check.TokenCheck(session, cluster, head)
            if due and (failures := due.failures()):
                raise token_check.refusal(failures)
            if problems or missing or failed or suspended:
                raise InputError("The cluster has the problems above. `logs` gathers its pods' logs and events.")
            session.lines.append("No problem was found.")
        return {}


def _ended_sidecars(head: Object, of_a_job: bool) -> list[str]:
    fix = "" if of_a_job else " `up` replaces the head."
    return [
        f"The autoscaler has ended, so no pool grows or shrinks.{fix}"
        if name == "autoscaler"
        else f"The head's container {name} has ended.{fix}"
        for name in readiness.ended_sidecars(head)
    ]
