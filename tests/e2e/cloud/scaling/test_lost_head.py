"""A cloud cluster whose head is deleted behind its back."""

import pytest
from lab import api
from scaling_cluster import HEAD, Cluster, cloud, delete, vms, wait, working

pytestmark = pytest.mark.full


@pytest.fixture
def cluster(tmp_path):
    cluster = Cluster(tmp_path, {"cpu": {"count": 1}}, ray_autoscaler=False)
    cluster.play("up")
    yield cluster
    cluster.file["vars"]["ray_force"] = True
    cluster.play("down")
    assert cloud.resources() == []


def test_status_names_the_bill_and_up_brings_the_old_worker_to_a_new_head(cluster):
    (worker,), (head,) = working("cpu"), vms("head")
    delete(head)
    wait(lambda: not vms("head"))
    assert "STILL BILLED: 1 x " in cluster.play("status", ok=False).output.splitlines()[-1]

    cluster.file["vars"]["ray_join_timeout"] = 180
    assert "2 of 2 nodes ran a task" in cluster.play("up").text
    assert [vm["name"] for vm in working("cpu")] == [worker["name"]]
    assert api.execute(HEAD, "pgrep -cx raylet").stdout.strip() == "1"
    assert cluster.play("up").changed == set()
