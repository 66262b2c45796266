"""Which running workers a run would restart."""

import pytest
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._planning import host_disruption

HEAD = "10.0.0.1"


def probe(address, installed="current", restarts=False):
    node = {"address": address, "head": [HEAD, 6379], "role": "head" if address == HEAD else "worker"}
    return {"running": True, "node": node, "installed": installed, "restarts": restarts}


@pytest.mark.parametrize(
    ("worker", "lock_id", "restarts"),
    [
        (probe("10.0.0.2"), "current", False),
        (probe("10.0.0.2", installed="older"), "current", True),
        (probe("10.0.0.2", restarts=True), "current", True),
        (probe("10.0.0.2", installed=None), None, False),
    ],
)
def test_a_worker_restarts_for_its_own_settings_or_for_the_heads_lock(worker, lock_id, restarts):
    found = host_disruption.of_hosts("head", HEAD, {"head": probe(HEAD), "worker": worker}, False, lock_id)
    assert (found and list(found[0].nodes)) == (["10.0.0.2"] if restarts else None)


def test_only_outside_a_cloud_may_a_workers_earlier_head_still_run_jobs():
    probes = {"worker": probe("10.0.0.2", restarts=True)}
    assert host_disruption.of_hosts("head", "10.0.0.9", probes, False, None)[1] == "worker"
    assert host_disruption.of_hosts("head", "10.0.0.9", probes, False, None, on_a_cloud=True) is None
