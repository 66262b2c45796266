"""A cluster left to itself: tests/lab/run --cloud NAME --baked -- pytest tests/e2e/cloud/scaling

One cluster serves every test, in this order. No playbook runs and the controller's folder is gone, unless a test
says otherwise.
"""

import hashlib
import json
import os
import re
import shutil
import signal
import subprocess
import time

import pytest
from lab import api
from scaling_cluster import (
    HEAD,
    STATE,
    WATCH_DRAINING,
    Cluster,
    Job,
    alive,
    cloud,
    delete,
    host,
    ray_api,
    reconciler,
    scaling_runs,
    soak,
    vms,
    wait,
    working,
)
from ssh_cluster import ROOT, sh, until

NOTICE = 12


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    pools = {"fixed": {"count": 2}, "extra": {"min": 0, "max": 2, "vars": {"ray_resources": {"special": 1}}}}
    variables = {"ray_worker_idle_minutes": 0.15, "ray_eviction_notice_seconds": NOTICE}
    cluster = Cluster(tmp_path_factory.mktemp("cluster"), pools, **variables)
    cluster.play("up")
    shutil.rmtree(STATE)
    wait(scaling_runs)
    return cluster


def events(kind):
    return [event for event in reconciler()["events"] if event["kind"] == kind]


def test_a_notice_drains_that_node_alone_and_its_replacement_is_asked_for_while_it_lives(cluster):
    (victim, other), nodes = vms("fixed"), alive()
    hostname = sh(host(victim), "hostname")
    job = Job("long", 2, 600)
    until(lambda: len(job.attempts()) == 2)
    with subprocess.Popen(api.command_line(HEAD, WATCH_DRAINING), stdout=subprocess.PIPE, text=True) as watch:
        watch.stdout.readline()
        cloud.evict(victim["name"], notice=NOTICE)
        drained, draining = json.loads(watch.stdout.read())
    assert draining == [nodes[victim["address"]]["node_id"]]

    rerun = until(lambda: job.attempts()[2:], 150)[0]
    assert rerun["host"] != hostname and rerun["start"] > drained
    job.finish()
    wait(lambda: len(vms("fixed")) == len(working("fixed")) == 2)
    kept, new = vms("fixed")
    assert kept["name"] == other["name"] and alive()[kept["address"]] == nodes[kept["address"]]
    assert [event["vm"] for event in events("eviction")] == [victim["name"]]
    # Had the VM gone first, the cloud would have given its address to the new one.
    assert new["address"] != victim["address"]


def test_demand_fills_an_empty_pool_though_vms_vanish_and_the_pool_empties_again(cluster):
    cloud.configure(boot_delay=4)
    job = Job("special", 1, 600, "special")
    (creating,) = until(lambda: vms("extra"))
    cloud.configure(boot_delay=0)
    delete(creating)
    (configuring,) = until(lambda: [vm for vm in vms("extra") if vm["state"] == "running"])
    delete(configuring)
    until(job.attempts, 150)
    (worker,) = vms("extra")

    wait(lambda: "1 special in use" in reconciler()["pools"]["extra"]["kept"].get(worker["address"], ""))
    said = cluster.play("status").text
    assert f"{worker['address']}: it is busy: 1 CPU, 1 special in use" in said, said
    assert "Adding 1 to extra: waiting are 1 x (1 CPU, 1 special)" in said and "fixed is at its count of 2" in said
    shutil.rmtree(STATE)

    before = {vm["name"] for vm in vms("fixed")}
    job.finish()
    wait(lambda: not vms("extra"))
    # The head saves its events a moment after it has acted.
    assert [event["vm"] for event in wait(lambda: events("remove"))] == [worker["name"]]
    assert {vm["name"] for vm in vms("fixed")} == before


def test_a_crash_of_the_autoscaler_leaves_ray_alone(cluster):
    before = alive()
    api.execute(HEAD, ["pkill", "-KILL", "-f", "autoscaler/(provider.py|code.zip reconcile)"])
    crashed = reconciler()["heard"]
    wait(lambda: reconciler()["heard"] > crashed + 4)
    assert alive() == before
    assert sh(HEAD, "find /opt/ray -newer /etc/rayfleet/lab/token -name '*.py'") == ""


def test_a_job_outlasts_evictions_throttling_and_a_restart_of_the_head(cluster):
    job = Job("soak", 2, 3)
    until(job.attempts)
    soak({"fixed": job}, evictions=4, notice=NOTICE)
    assert vms("extra") == []


@pytest.mark.full
def test_a_silent_spot_worker_is_given_up_while_an_on_demand_one_beside_it_rides_the_outage_out(cluster):
    cluster.file["pools"]["steady"] = {**cluster.file["pools"]["fixed"], "count": 1, "spot": False}
    cluster.play("up")
    wait(scaling_runs)
    (victim, _), (steady,), nodes = working("fixed"), working("steady"), alive()
    job = Job("outage", 3, 600)
    until(lambda: len(job.attempts()) == 3)
    spot_task = next(each["number"] for each in job.attempts() if each["host"] == sh(host(victim), "hostname"))
    api.link(host(steady), False)
    api.link(host(victim), False)
    cut = time.time()
    time.sleep(45)
    api.link(host(steady), True)
    listed = ray_api("/api/v0/nodes?detail=1&limit=1000")["data"]["result"]["result"]
    lost = next(node for node in listed if node["node_id"] == nodes[victim["address"]]["node_id"])
    assert "this Spot VM was silent" in lost["state_message"]
    tasks = ray_api("/api/v0/tasks?detail=1&limit=10000")["data"]["result"]["result"]
    failed = [task for task in tasks if task["node_id"] == lost["node_id"] and task["state"] == "FAILED"]
    assert failed, "the driver still waits for the lost node"
    print(f"The driver gave its task up after {max(task['end_time_ms'] for task in failed) / 1000 - cut:.0f} s.")

    api.link(host(victim), True)
    assert until(lambda: job.attempts()[3:], 180)[0]["number"] == spot_task
    time.sleep(max(0, cut + 75 - time.time()))
    assert alive()[steady["address"]]["node_id"] == nodes[steady["address"]]["node_id"]
    assert len(job.attempts()) == 4
    job.finish()
    del cluster.file["pools"]["steady"]
    cluster.play("up")


@pytest.mark.full
@pytest.mark.parametrize("notice", [60, 0])
def test_a_worker_that_is_evicted_during_a_rerun_does_not_fail_it(cluster, notice):
    wait(lambda: len(vms("fixed")) == len(working("fixed")) == 2)
    victim = vms("fixed")[0]
    command = ["ansible-playbook", "site.yml", "-i", cluster.path]
    env = {**os.environ, "PYTHONUNBUFFERED": "1"}
    with subprocess.Popen(command, cwd=ROOT, env=env, stdout=subprocess.PIPE, text=True) as rerun:
        # The run has its last list of the VMs by now, and is held until Ray can know of the notice.
        next(line for line in rerun.stdout if "Select the workers to drain" in line)
        rerun.send_signal(signal.SIGSTOP)
        cloud.evict(victim["name"], notice=notice)
        wait(lambda: victim["address"] not in alive() if notice else victim not in vms("fixed"))
        rerun.send_signal(signal.SIGCONT)
        said = " ".join(rerun.stdout.read().split())
    assert rerun.returncode == 0 and f"{victim['name']} was evicted during this run" in said, said


@pytest.mark.full
def test_the_fifth_new_worker_gets_its_files_from_another(cluster, tmp_path):
    (tmp_path / "table").write_bytes(content := os.urandom(20 * 2**20))
    mounts = {"ray_file_mounts": {"/data": str(tmp_path)}, "ray_pre_start_commands": ["sleep 10"]}
    cluster.file["pools"]["many"] = {"size": cluster.file["head"]["size"], "count": 5, "vars": mounts}
    cluster.play("up")
    assert {sh(host(vm), "sha256sum < /data/table")[:64] for vm in vms("many")} == {hashlib.sha256(content).hexdigest()}
    logs = "cat /var/log/cloud-init-output.log /var/log/startup-script.log 2> /dev/null; true"
    sources = [re.search("came from (.*)", sh(host(vm), logs))[1] for vm in vms("many")]
    assert sources.count("the head") == 4, sources


@pytest.mark.full
def test_a_run_that_fails_does_not_leave_the_autoscaler_paused(cluster, monkeypatch):
    def start():
        return sh(HEAD, "systemctl show --value -p InvocationID rayfleet-lab-autoscaler")

    before, pool = start(), cluster.file["pools"]["fixed"]
    monkeypatch.setitem(pool, "spot", False)
    assert "ray_allow_replace" in cluster.play("up", ok=False).text
    paused = reconciler()["heard"]
    assert start() != before
    wait(lambda: reconciler()["heard"] > paused, 60)


def test_an_idle_cluster_removes_itself_but_not_under_a_job(cluster):
    job = Job("last", 1, 600)
    before = {vm["name"] for vm in vms("")}
    cluster.file["vars"]["ray_idle_minutes"] = 0.1
    assert "The cluster removes itself" in cluster.play("up").text
    assert f"It is in use: the job {job.id} runs" in cluster.play("status").text
    shutil.rmtree(STATE)

    def state():
        return json.loads(sh(HEAD, "cat /var/lib/rayfleet-lab-autoscaler/limits.json"))

    first = state()["time"]
    wait(lambda: state()["time"] > first + 7)
    assert {vm["name"] for vm in vms("")} == before

    (job.folder / "stop").touch()
    wait(lambda: not vms(""))
    assert (job.folder / "answer").exists()
    cluster.play("down")
    assert cloud.resources() == []
