"""The labels and annotations that identify our objects, and each platform's Spot nodes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from .spec import KubernetesCluster

OURS = {"app.kubernetes.io/managed-by": "rayfleet"}
CLUSTER = "rayfleet/cluster"
# On the Secret that is a run's turn, this has the cluster's name.
TURN = "rayfleet/turn"
# Fingerprints: of all that was last applied to an object, and of all that a pod was started with.
APPLIED, TEMPLATE = "rayfleet/applied", "rayfleet/template"
# This changes with a Secret's content, and reveals nothing of it.
REVISION = "rayfleet/revision"
# The format of a pod's template, and the cluster's owner.
FORMAT, OWNER = "rayfleet/format", "rayfleet/owner"
# A RayJob whose head stays until its results are fetched, and one that `run` has made.
KEEPS_HEAD, RUN = "rayfleet/keeps-head", "rayfleet/run"
# On a head whose jobs' folders are in a claim that rayfleet has made: the claim's name.
CLAIM = "rayfleet/claim"
# The label of a pod that only reads that claim.
READER = "rayfleet/reader"
GPU = "nvidia.com/gpu"
QUEUE = "kueue.x-k8s.io/queue-name"
# Both an annotation of a cluster that may change its counts in Kueue, and a scheduling gate of its pods.
ELASTIC = "kueue.x-k8s.io/elastic-job"

_SPOT = {
    "aks": ("kubernetes.azure.com/scalesetpriority", "spot"),
    "gke": ("cloud.google.com/gke-spot", "true"),
    "eks": ("eks.amazonaws.com/capacityType", "SPOT"),
    "karpenter": ("karpenter.sh/capacity-type", "spot"),
}


class Spot(NamedTuple):
    """What puts a pod on Spot nodes, and the affinity that keeps one off them."""

    node_selector: dict[str, str]
    tolerations: list[dict[str, Any]]
    away: dict[str, Any]

    def affinity_against(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Affinity terms are alternatives, so our term and one of the user's would cancel each other."""
        return {} if "nodeAffinity" in (given.get("affinity") or {}) else self.away


def spot(cluster: KubernetesCluster) -> Spot:
    if cluster.spot_nodes:
        selector, tolerations = cluster.spot_nodes.node_selector, list(cluster.spot_nodes.tolerations)
    else:
        key, value = _SPOT[cluster.known_platform or "aks"]
        selector = {key: value}
        tolerations = [{"key": key, "operator": "Equal", "value": value, "effect": "NoSchedule"}]
        # AKS taints every Spot node. Elsewhere the taint is optional.
        if cluster.known_platform == "aks" or (not cluster.known_platform and any(map(cluster.is_spot, cluster.pools))):
            return Spot(selector, tolerations, {})
    terms = [{"matchExpressions": [{"key": k, "operator": "NotIn", "values": [v]}]} for k, v in selector.items()]
    if not (cluster.known_platform or cluster.spot_nodes):
        anywhere = [{"key": key, "operator": "NotIn", "values": [value]} for key, value in _SPOT.values()]
        terms = [{"matchExpressions": anywhere}]
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    return Spot(selector, tolerations, {"affinity": {"nodeAffinity": required}})


def label(item: Mapping[str, Any], key: str) -> str | None:
    return (item["metadata"].get("labels") or {}).get(key)


def annotation(item: Mapping[str, Any], key: str) -> str | None:
    return (item.get("metadata", {}).get("annotations") or {}).get(key)


def is_ours(item: Mapping[str, Any], cluster: str | None = None) -> bool:
    """`cluster` is None for what clusters share."""
    return all(label(item, key) == value for key, value in OURS.items()) and label(item, CLUSTER) == cluster


def is_terminating(item: Mapping[str, Any]) -> bool:
    return "deletionTimestamp" in item["metadata"]
