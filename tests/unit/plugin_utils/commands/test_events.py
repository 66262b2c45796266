"""What `status` says of nodes that are gone."""

from ansible_collections.rayfleet.cluster.plugins.module_utils._diagnostics.status import losses
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._commands import report

MESSAGES = (
    None,
    "Expected termination: received SIGTERM",
    "Terminated due to preemption: rayfleet: evicted by Azure's Preempt event",
    "Unexpected termination: health check failed due to missing too many heartbeats",
)
RECORDS = [
    {"node_ip": f"10.0.0.{n}", "labels": {"rayfleet/pool": "gpu"}, "state_message": text, "end_time_ms": n * 10**7}
    for n, text in enumerate(MESSAGES)
]


def test_evicted_and_lost_nodes_are_listed_with_their_reasons_and_stopped_ones_are_not():
    _, evicted, lost = report.events(losses(RECORDS), {"10.0.0.2": "gpu1"}, {})
    assert evicted == "  1970-01-01 05:33:20 UTC  gpu1 (gpu): evicted by Azure's Preempt event"
    assert "10.0.0.3 (gpu): lost without notice (health check failed" in lost


def test_an_eviction_that_the_autoscaler_tells_of_is_shown_once():
    told = {"time": 19_970, "kind": "eviction", "pool": "gpu"}
    scaling = {"events": [told], "lines": ["vm-3 is leaving"], "warnings": ["It removes itself"]}
    _, lost, *rest = report.events(losses(RECORDS), {}, scaling)
    assert "10.0.0.3" in lost and rest == ["vm-3 is leaving", "WARNING: It removes itself"]
