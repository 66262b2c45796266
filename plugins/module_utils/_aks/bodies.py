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
class Wish:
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


def _fixed(wish: Wish, size: str) -> Json:
    price = -1 if wish.nodes.max_price is None else wish.nodes.max_price
    return {
        "vmSize": size,
        "scaleSetPriority": "Spot" if wish.spot else "Regular",
        **({"scaleSetEvictionPolicy": "Delete", "spotMaxPrice": price} if wish.spot else {}),
        "availabilityZones": sorted(set(wish.nodes.zones or ())),
        **({"osDiskSizeGB": wish.nodes.disk_gb} if wish.nodes.disk_gb else {}),
    }


def _changeable(wish: Wish, shape: Shape | None, found: Json) -> Json:
    """What AKS itself has put among the labels and taints stays, and so do other people's tags."""
    low, _, high = wish.counts(shape)
    tags = {**(found.get("tags") or {}), **wish.tags, **({SHAPE: str(shape)} if shape else {})}
    body: Json = {"enableAutoScaling": True, "minCount": low, "maxCount": high, "tags": tags}
    if wish.labels is not None:
        automatic = {key: value for key, value in (found.get("nodeLabels") or {}).items() if _is_automatic(key)}
        body["nodeLabels"] = {**wish.labels, **automatic}
    if wish.taints is not None:
        body["nodeTaints"] = sorted({*wish.taints, *filter(_is_automatic, found.get("nodeTaints") or [])})
    return body


def _is_automatic(mark: str) -> bool:
    return mark.startswith("kubernetes.azure.com/")


def create(wish: Wish, size: str, shape: Shape | None, others: Iterable[Json]) -> Json:
    """In a network of the user's own, every pool has to name its subnets. Ours get those of the system pool."""
    system = next((pool for pool in others if pool.get("mode") == "System"), {})
    subnets = {key: system[key] for key in ("vnetSubnetID", "podSubnetID", "podIPAllocationMode") if system.get(key)}
    body = {"mode": "User", "type": "VirtualMachineScaleSets", "osType": "Linux", "count": wish.counts(shape)[1]}
    body.update({**subnets, **_fixed(wish, size), **_changeable(wish, shape, {})})
    return {key: value for key, value in body.items() if value not in ([], {})}


def update(wish: Wish, shape: Shape | None, found: Json) -> Json:
    """The count goes back as it came: it belongs to AKS's autoscaler."""
    return {**{key: value for key, value in found.items() if key not in _NOT_SENT}, **_changeable(wish, shape, found)}


def _comparable(found: Json) -> Json:
    return {
        **found,
        "scaleSetPriority": found.get("scaleSetPriority") or "Regular",
        "spotMaxPrice": round(found.get("spotMaxPrice") or -1, 5),
        "availabilityZones": sorted(found.get("availabilityZones") or []),
        "nodeLabels": found.get("nodeLabels") or {},
        "nodeTaints": sorted(found.get("nodeTaints") or []),
    }


def fixed_changes(wish: Wish, found: Json) -> list[Change]:
    """Those that take a new node pool."""
    listed = found["vmSize"].lower() in (size.lower() for size in wish.nodes.sizes)
    wanted = _fixed(wish, found["vmSize"] if listed else wish.nodes.sizes[0])
    if wish.spot != is_spot(found):
        wanted = {key: value for key, value in wanted.items() if key not in ("scaleSetEvictionPolicy", "spotMaxPrice")}
    return differences(subject(wish.name), _comparable(found), wanted)


def changes(wish: Wish, shape: Shape | None, found: Json) -> list[Change]:
    listed = differences(subject(wish.name), _comparable(found), _changeable(wish, shape, found))
    if (state := found.get("provisioningState")) in ("Failed", "Canceled"):
        listed.append(Change(subject(wish.name), "state", state, "Succeeded"))
    return listed


def subject(name: str) -> str:
    return f"node pool {name}"


def is_owned(pool: Json | None, owner: str) -> bool:
    return marks.owned((pool or {}).get("tags"), owner)
