"""A wanted node pool as AKS's JSON, and how an existing one differs from it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from .._cloud import tags as marks
from .._cloud.data import Json
from .._cloud.model import Change, differences
from .._cloud.spec import MAX_POOL
from .shapes import Pod, Shape
from .spec import Nodes

SPOT_LABEL = "kubernetes.azure.com/scalesetpriority"
SPOT_TAINT = f"{SPOT_LABEL}=spot:NoSchedule"
POOL_LABEL = "kubernetes.azure.com/agentpool"
# A node's cores, memory and GPUs. It spares every later run the list of VM sizes, which takes Azure many seconds.
SHAPE = "rayfleet-node"
# Sending nodeImageVersion back would ask for a rollback. The others are read-only.
_NOT_SENT = ("name", "eTag", "provisioningState", "currentOrchestratorVersion", "nodeImageVersion", "status")


@dataclass(frozen=True)
class DesiredPool:
    name: str
    # Where the user describes it, for messages.
    path: str
    nodes: Nodes
    spot: bool
    # The least, first and greatest number of pods like `pod`, or of nodes if there is none.
    bounds: tuple[int, int, int]
    tags: Mapping[str, str]
    pod: Pod | None = None
    # None leaves those of an existing pool alone.
    labels: Mapping[str, str] | None = None
    taints: tuple[str, ...] | None = None

    def counts(self, shape: Shape | None) -> tuple[int, int, int]:
        each = max(shape.holds(self.pod), 1) if shape and self.pod else 1
        low, first, high = (min(math.ceil(count / each), MAX_POOL) for count in self.bounds)
        return low, first, max(high, 1)


def is_spot(pool: Json) -> bool:
    return pool.get("scaleSetPriority") == "Spot"


def _fixed(desired: DesiredPool, size: str) -> Json:
    price = -1 if desired.nodes.max_price is None else desired.nodes.max_price
    return {
        "vmSize": size,
        "scaleSetPriority": "Spot" if desired.spot else "Regular",
        **({"scaleSetEvictionPolicy": "Delete", "spotMaxPrice": price} if desired.spot else {}),
        "availabilityZones": sorted(set(desired.nodes.zones or ())),
        **({"osDiskSizeGB": desired.nodes.disk_gb} if desired.nodes.disk_gb else {}),
    }


def _changeable(desired: DesiredPool, shape: Shape | None, found: Json) -> Json:
    """What AKS itself has put among the labels and taints stays, and so do other people's tags."""
    low, _, high = desired.counts(shape)
    tags = {**(found.get("tags") or {}), **desired.tags, **({SHAPE: str(shape)} if shape else {})}
    body: Json = {"enableAutoScaling": True, "minCount": low, "maxCount": high, "tags": tags}
    if desired.labels is not None:
        automatic = {key: value for key, value in (found.get("nodeLabels") or {}).items() if _is_automatic(key)}
        body["nodeLabels"] = {**desired.labels, **automatic}
    if desired.taints is not None:
        body["nodeTaints"] = sorted({*desired.taints, *filter(_is_automatic, found.get("nodeTaints") or [])})
    return body


def _is_automatic(mark: str) -> bool:
    return mark.startswith("kubernetes.azure.com/")


def create(desired: DesiredPool, size: str, shape: Shape | None, others: Iterable[Json]) -> Json:
    """In a network of the user's own, every pool has to name its subnets. Ours get those of the system pool."""
    system = next((pool for pool in others if pool.get("mode") == "System"), {})
    subnets = {key: system[key] for key in ("vnetSubnetID", "podSubnetID", "podIPAllocationMode") if system.get(key)}
    body = {"mode": "User", "type": "VirtualMachineScaleSets", "osType": "Linux", "count": desired.counts(shape)[1]}
    body.update({**subnets, **_fixed(desired, size), **_changeable(desired, shape, {})})
    body.update({"maxPods": shape.pods} if shape and shape.pods_chosen else {})
    return {key: value for key, value in body.items() if value not in ([], {})}


def update(desired: DesiredPool, shape: Shape | None, found: Json) -> Json:
    """The count goes back as it came: it belongs to AKS's autoscaler."""
    return {
        **{key: value for key, value in found.items() if key not in _NOT_SENT},
        **_changeable(desired, shape, found),
    }


def _comparable(found: Json) -> Json:
    return {
        **found,
        "scaleSetPriority": found.get("scaleSetPriority") or "Regular",
        "spotMaxPrice": round(found.get("spotMaxPrice") or -1, 5),
        "availabilityZones": sorted(found.get("availabilityZones") or []),
        "nodeLabels": found.get("nodeLabels") or {},
        "nodeTaints": sorted(found.get("nodeTaints") or []),
    }


def fixed_changes(desired: DesiredPool, found: Json) -> list[Change]:
    """Those that take a new node pool."""
    listed = found["vmSize"].lower() in (size.lower() for size in desired.nodes.sizes)
    wanted = _fixed(desired, found["vmSize"] if listed else desired.nodes.sizes[0])
    if desired.spot != is_spot(found):
        wanted = {key: value for key, value in wanted.items() if key not in ("scaleSetEvictionPolicy", "spotMaxPrice")}
    return differences(subject(desired.name), _comparable(found), wanted)


def changes(desired: DesiredPool, shape: Shape | None, found: Json) -> list[Change]:
    listed = differences(subject(desired.name), _comparable(found), _changeable(desired, shape, found))
    if (state := found.get("provisioningState")) in ("Failed", "Canceled"):
        listed.append(Change(subject(desired.name), "state", state, "Succeeded"))
    return listed


def subject(name: str) -> str:
    return f"node pool {name}"


def is_owned(pool: Json | None, owner: str) -> bool:
    return marks.owned((pool or {}).get("tags"), owner)
