import time

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._ray import busy
from ansible_collections.rayfleet.cluster.plugins.module_utils._ray.guard import Disruption

# From the source of Ray 2.52 and 2.61.
HELPERS = [
    "AutoscalingCoordinator",
    "AutoscalingRequester",
    "ActorLocationTracker",
    "DataUsageCollectionActor",
    "_dataset_stats_actor",
    "_dataset_stats_summary_actor",
    "ray_data_shuffle_disk",
    "_train_state_actor",
    "llm_serve_telemetry",
    "llm_batch_telemetry",
]


def after_a_job_ended_in_a_call(namespace):
    """A dashboard with one detached actor, whose caller has just gone."""
    actor = {"actor_id": "a", "class_name": "A", "ray_namespace": namespace, "is_detached": True, "node_id": "n"}
    call = {"actor_id": "a", "error_type": "WORKER_DIED", "end_time_ms": time.time() * 1000}
    listed = {"actors": [actor], "nodes": [{"node_id": "n", "node_ip": "worker"}]}

    def request(method, path):
        if path == "/api/jobs/":
            return []
        if path.startswith("/logical/actors"):
            return {"data": {"actors": {"a": {"numRunningTasks": 0}}}}
        kind = path.partition("?")[0].rpartition("/")[2]
        return {"data": {"result": {"result": [call] if path.endswith("FAILED") else listed.get(kind, [])}}}

    return request


@pytest.mark.parametrize("nodes", [None, ["worker"]])
@pytest.mark.parametrize("namespace", HELPERS)
def test_a_helper_of_a_ray_library_is_not_work(namespace, nodes):
    assert busy.ended_by(Disruption("", nodes), after_a_job_ended_in_a_call(namespace)) == []


@pytest.mark.parametrize("nodes", [None, ["worker"]])
@pytest.mark.parametrize("namespace", ["crawl", "server", "AutoscalingCoordinator2"])
def test_a_users_actor_is_work_until_ray_knows_that_its_call_has_ended(namespace, nodes):
    assert busy.ended_by(Disruption("", nodes), after_a_job_ended_in_a_call(namespace)) == ["detached actor A"]
