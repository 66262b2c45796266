"""Which pods an apply would end."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from .._cloud.spec import HEAD
from . import kueue, marks, objects, readiness
from .pods import Data

# KubeRay leaves these out when it compares a cluster with its pods.
_COUNTS = ("replicas", "minReplicas", "maxReplicas", "scaleStrategy")


class Restart(NamedTuple):
    """`what` completes "This change ...". With `by_operator`, Kueue or KubeRay deletes every pod, a moment later."""

    pods: Sequence[Data] = ()
    what: str = ""
    by_operator: bool = False
    # A job may need a pool on which nothing of it runs just now.
    removes_a_pool: bool = False

    @property
    def head(self) -> Data | None:
        return next((pod for pod in self.pods if readiness.group_of(pod) == HEAD), None)

    def among(self, pods: Sequence[Data]) -> list[Data]:
        uids = {pod["metadata"]["uid"] for pod in self.pods}
        return [pod for pod in pods if pod["metadata"]["uid"] in uids and not marks.is_terminating(pod)]


def _without_defaults(value: Any) -> Any:
    """Without what the CRD fills in."""
    if isinstance(value, dict):
        kept = (key for key in value if (key, value[key]) not in (("protocol", "TCP"), ("numOfHosts", 1)))
        return {key: _without_defaults(value[key]) for key in kept}
    return list(map(_without_defaults, value)) if isinstance(value, list) else value


def _differ(one: Any, other: Any) -> bool:
    one, other = _without_defaults(one), _without_defaults(other)
    return not (objects.covers(one, other) and objects.covers(other, one))


def _without_counts(cluster: Data) -> Data:
    spec = {key: value for key, value in cluster["spec"].items() if key not in ("suspend", "managedBy")}
    groups = spec.get("workerGroupSpecs") or ()
    return {**spec, "workerGroupSpecs": [{k: v for k, v in group.items() if k not in _COUNTS} for group in groups]}


def _outlives_its_head(cluster: Data) -> bool:
    """Whether the GCS has storage, so that the workers join the next head."""
    annotated = (marks.annotation(cluster, "ray.io/ft-enabled") or "").lower() == "true"
    return annotated or "gcsFaultToleranceOptions" in cluster["spec"]


def of(manifest: Data, live: Data, pods: Sequence[Data], evicted: Collection[str] = ()) -> Restart:
    """`manifest` is the RayCluster as it would be applied, or else `live`. The groups in `evicted` lose their nodes."""
    pods = [pod for pod in pods if not marks.is_terminating(pod)]
    if not pods:
        return Restart()
    gone = ", ".join(sorted(set(readiness.replicas(live)) - set(readiness.replicas(manifest))))
    before = marks.label(live, marks.QUEUE)
    queue = marks.label(manifest, marks.QUEUE) or before
    if queue and (queue != before or _differ(kueue.pod_sets(manifest), kueue.pod_sets(live))):
        return Restart(pods, "restarts the head, since Kueue admits a changed cluster anew", True)
    recreates = (manifest["spec"].get("upgradeStrategy") or {}).get("type") == "Recreate"
    if recreates and _differ(_without_counts(manifest), _without_counts(live)):
        return Restart(pods, "restarts the head, since spec.upgradeStrategy is Recreate", True)
    changed = readiness.stale(manifest, pods)
    stale = [pod for pod in pods if pod in changed or readiness.group_of(pod) in evicted]
    # The workers of a head that is gone pass their probes for a while, and then exit.
    orphans = stale if _outlives_its_head(manifest) else pods
    if any(readiness.group_of(pod) == HEAD for pod in stale):
        return Restart(orphans, "restarts the head")
    if (head := readiness.head(pods)) and (ended := readiness.ended_sidecars(head)):
        return Restart(
            [head, *(pod for pod in orphans if pod is not head)],
            f"restarts the head, whose container {ended[0]} has ended",
        )
    # KubeRay chooses at random which workers of a pool go.
    counts = Counter(map(readiness.group_of, pods)) & Counter(readiness.replicas(live))
    shrunk = {pool for pool, count in readiness.replicas(manifest).items() if count < counts[pool]}
    workers = [pod for pod in pods if pod in stale or readiness.group_of(pod) in shrunk]
    if gone:
        return Restart(workers, f"removes the pool {gone}", removes_a_pool=True)
    pools = ", ".join(sorted(set(map(readiness.group_of, workers))))
    return Restart(workers, f"ends workers of {pools}") if workers else Restart()
