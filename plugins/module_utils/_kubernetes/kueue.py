"""What Kueue does to a RayCluster that it has admitted."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from .._core.versions import fingerprint
from . import marks, rules
from .pods import Data

# Fingerprints of the node selectors and tolerations that came from the file, to tell them from a flavor's.
_PLACEMENT = "rayfleet/placement"
# Part of the keys of the labels and annotations that Kueue and its admission checks write.
_DOMAIN = "x-k8s.io/"


def _mark(entry: Any) -> str:
    """Empty fields are ignored, since the API server omits them."""
    return fingerprint({key: value for key, value in entry.items() if value} if isinstance(entry, dict) else entry)[:8]


def _placement(pod: Data) -> Iterator[Any]:
    yield from (pod.get("nodeSelector") or {}).items()
    for key in ("tolerations", "schedulingGates"):
        yield from pod.get(key) or ()


def record_placement(template: Data) -> None:
    if own := sorted(map(_mark, _placement(template["spec"]))):
        template["metadata"]["annotations"][_PLACEMENT] = " ".join(own)


def _keep_admission(template: Data, running: Data) -> None:
    known = {*(marks.annotation(running, _PLACEMENT) or "").split(), *map(_mark, _placement(template["spec"]))}
    pod, metadata = template["spec"], template["metadata"]
    for key, value in (running["spec"].get("nodeSelector") or {}).items():
        if _mark((key, value)) not in known:
            pod.setdefault("nodeSelector", {}).setdefault(key, value)
    for key in ("tolerations", "schedulingGates"):
        if added := [each for each in running["spec"].get(key) or () if _mark(each) not in known]:
            pod[key] = [*pod.get(key, ()), *added]
    for key in ("labels", "annotations"):
        added_keys = {name: value for name, value in (running["metadata"].get(key) or {}).items() if _DOMAIN in name}
        metadata[key] = {**added_keys, **metadata[key]}


def keep_admission(manifest: Data, live: Data) -> None:
    """Copy what Kueue has written into the templates, which an apply would remove."""
    running, gate = rules.groups(live["spec"]), {"name": marks.ELASTIC}
    is_gated = gate in (live["spec"]["headGroupSpec"]["template"]["spec"].get("schedulingGates") or ())
    for name, group in rules.groups(manifest["spec"]).items():
        if name in running:
            _keep_admission(group["template"], {"metadata": {}, **running[name]["template"]})
        # Kueue adds the gate only when a cluster is made, and demands it of every group afterward.
        if is_gated and gate not in group["template"]["spec"].setdefault("schedulingGates", []):
            group["template"]["spec"]["schedulingGates"].append(gate)


def pod_sets(cluster: Data) -> list[Any]:
    """What Kueue compares with what it admitted. At any difference it suspends the cluster, which ends every pod."""
    elastic = marks.annotation(cluster, marks.ELASTIC) == "true"
    compared = ("containers", "initContainers", "resources", "resourceClaims", "runtimeClassName")
    return [
        {
            "name": name,
            "count": "any" if elastic else str(group.get("replicas", 0)),
            **{key: group["template"]["spec"].get(key) for key in compared},
        }
        for name, group in rules.groups(cluster["spec"]).items()
    ]
