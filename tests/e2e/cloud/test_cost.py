"""One cluster's cost beside the stand-in's meter: first with no rights on the cloud, then up to a limit. In order."""

import json
import time

import pytest
from lab import api
from scaling_cluster import HEAD, STATE, Cluster, cloud, journal, vms, wait, working
from ssh_cluster import ROOT, run, sh, until

# A worker's end is known to within the time between two looks, which is much in a run of a minute or two.
CLOSE = 0.05


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    return Cluster(tmp_path_factory.mktemp("cost"), {"cpu": {"count": 2}}, ray_autoscaler=False)


def counted(cluster):
    said = cluster.play("status").text
    cost, bill = json.loads((STATE / "status.json").read_text())["cost"], cloud.bill()
    metered = bill["spent"] - bill["hourly"] * (time.time() - cost["at"]) / 3600
    print(cost, bill, metered)
    assert "Total cost" in said or "AT FULL SCALE" in said, said
    assert cost["hourly"] == pytest.approx(bill["hourly"], rel=1e-3)
    assert cost["spent"] == pytest.approx(metered, rel=CLOSE)
    return cost


def test_a_head_with_no_rights_counts_through_an_eviction_and_a_crash(cluster):
    assert "at full scale, with disks and network" in cluster.play("up").text
    before = counted(cluster)
    api.crash(HEAD)
    wait(lambda: len(working("cpu")) == 2)
    cloud.evict(vms("cpu")[0]["name"], notice=0)
    ledger = "cat /run/rayfleet-lab-meter/ledger.json"
    until(lambda: any(ended for *_, ended in json.loads(sh(HEAD, ledger))["vms"].values()) or time.sleep(1), 40)
    after = counted(cluster)
    assert after["pools"]["cpu"]["hourly"] == pytest.approx(before["pools"]["cpu"]["hourly"] / 2)


def test_the_head_stops_the_bill_at_its_limit_and_down_ends_with_the_total(cluster):
    job = {"ray_entrypoint": "echo kept > result", "ray_working_dir": str(ROOT / "tests/contract/job")}
    run(["ansible-playbook", "playbooks/submit.yml", "-i", cluster.path, "-e", json.dumps(job)])
    # A VM is billed for a minute at least, and the head takes a restart by `up` for a reboot, which begins no new one.
    until(lambda: time.time() - vms("head")[0]["running"] > 60)
    bill = cloud.bill()
    # The head keeps a minute's price in reserve.
    limit = round(bill["spent"] + bill["hourly"] * 125 / 3600, 6)
    cluster.file["pools"]["cpu"]["count"] = 1
    cluster.file["vars"].update(ray_max_cost=limit, ray_limit_notice_seconds=5)
    # GCP gives the head its rights only with a restart.
    assert "ray_max_cost: the head ends the cluster before" in cluster.play("up", "-e", "ray_allow_replace=true").text
    print(log := journal())
    try:
        until(lambda: [vm["state"] for vm in vms("")] == ["stopped"], 100)
    finally:
        print(journal().removeprefix(log), cloud.bill(), limit)
    assert limit - bill["hourly"] * 90 / 3600 < cloud.bill()["spent"] < limit

    assert counted(cluster)["hourly"] < bill["hourly"] / 10
    cloud.clear_requests()
    assert "The cluster has spent $" in cluster.play("up", ok=False).text and cloud.writes() == []
    said = cluster.play("down").text
    total = float(said.partition("Total cost: $")[2].split()[0])
    print(total, cloud.bill())
    assert total == pytest.approx(cloud.bill()["spent"], rel=CLOSE) and cloud.bill()["billed"] == [], said
