"""One cluster is stopped, resumed, stopped by a limit, and removed. The tests run in order."""

import json
from pathlib import Path

import pytest
from contract_targets import Cloud
from scaling_cluster import HEAD, STATE, cloud, journal, scaling_runs, vms, wait
from ssh_cluster import sh

LISTED = {"short": "SUCCEEDED", "long": "STOPPED"}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    made = Cloud(tmp_path_factory.mktemp("stopping"))
    made.play("up")
    return made


def billed():
    return {kind for kind, figures in cloud.bill()["kinds"].items() if figures["hourly"]}


def states():
    return [vm["state"] for vm in vms("")]


def test_stop_waits_for_the_go_ahead_and_up_resumes_under_another_address(cluster):
    cluster.submit("echo the log; printf weights > model", "short")
    cluster.pull("model")
    cluster.submit("sleep 3600", "long", ray_detach=True)
    token, (before,) = sh(HEAD, "cat /etc/rayfleet/lab/token"), vms("head")
    assert "stops the cluster, which would end these jobs: long." in cluster.play("stop", ok=False).text
    assert "Would stop the cluster lab" in cluster.play("stop", "--check", "--diff", ray_force=True).text
    assert states() == ["running", "running"]

    cluster.play("stop", ray_force=True)
    assert states() == ["stopped"] and billed() == {"disk"}
    assert cluster.play("stop").changed == set()
    said = cluster.play("status").text
    assert "by the stop command" in said and "had no unfetched results" in said, said

    # The token must come from the head.
    (STATE / "token").unlink(missing_ok=True)
    assert "2 of 2 nodes ran a task" in cluster.play("up").text
    assert vms("head")[0]["public_address"] != before["public_address"]
    assert sh(HEAD, "cat /etc/rayfleet/lab/token") == token
    assert sh(HEAD, "cat /var/lib/rayfleet/lab/jobs/short/model") == "weights"
    assert cluster.jobs() == LISTED
    assert "the log" in cluster.play("submit", ray_job_action="follow", ray_job_id="short").text
    wait(scaling_runs)


def test_a_limit_gives_notice_and_stops_the_head_that_holds_the_checkpoint(cluster):
    cluster.submit("python checkpoint.py", "train", Path(__file__).with_name("stopping"), ray_detach=True)
    cluster.file["vars"]["ray_max_hours"] = 0.016
    cluster.play("up")
    try:
        wait(lambda: states() == ["stopped"], 110)
    finally:
        print(journal(), states())
    wait(lambda: billed() == {"disk"})
    said = cluster.play("status").text
    assert "because ray_max_hours was reached" in said and "holds results that nobody has fetched" in said, said
    assert json.loads((STATE / "status.json").read_text())["stopped"]["cause"] == "ray_max_hours"


def test_down_starts_the_head_for_its_results_and_stops_it_again_if_it_would_lose_them(cluster):
    made = len(cloud.vms())
    assert "more than ray_outputs_limit" in cluster.play("down", ok=False, ray_outputs_limit=1).text
    assert states() == ["stopped"] and billed() == {"disk"}
    cluster.play("down")
    assert (cluster.outputs / "train/checkpoint").read_text() == "ray_max_hours ray_max_hours"
    assert len(cloud.vms()) == made and cloud.resources() == []
