"""Workers that configure themselves, on real hosts.

tests/lab/run --cloud azure -- pytest tests/e2e/cloud/test_workers.py

One cluster serves every test, in this order. Its image has only Python 3.9.
"""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
import yaml
from lab import api
from lab.clouds.control import connect
from ssh_cluster import run, sh, until

STATE = Path.home() / ".rayfleet/lab"
cloud = connect()


class Cluster:
    def __init__(self, path):
        self.path = path
        self.file = {**yaml.safe_load(Path(os.environ["LAB_INVENTORY"]).read_text()), "image": "ubuntu-22.04"}
        self.file["vars"].pop("ray_env_path", None)
        own = {"ray_labels": {"team": "vision"}, "ray_systemd_overrides": {"Service": {"Nice": 5}}}
        self.file["pools"] = {"cpu": {"min": 1, "max": 2, "vars": own}}

    def run(self, *command, ok=True):
        self.path.write_text(yaml.safe_dump(self.file))
        return run([*command, "-i", self.path], ok)

    def play(self, name, *arguments, ok=True):
        return self.run("ansible-playbook", f"playbooks/{name}.yml", *arguments, ok=ok)


def workers():
    return [vm for vm in cloud.vms() if vm["state"] == "running" and vm["name"] != "lab-head"]


def host(vm):
    return vm.replace("_", "-")


def nodes():
    script = """
import json, urllib.request
request = urllib.request.Request("http://127.0.0.1:8265/api/v0/nodes?detail=1")
request.add_header("Authorization", "Bearer " + open("/etc/rayfleet/lab/token").read())
print(json.dumps(json.load(urllib.request.urlopen(request))["data"]["result"]["result"]))
"""
    return json.loads(api.execute("lab-head", ["python3", "-c", script]).stdout)


def alive():
    return {node["node_ip"]: node for node in nodes() if node["state"] == "ALIVE"}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("cluster") / "lab.rayfleet.yml")
    cluster.play("up")
    yield cluster
    cluster.play("down")
    assert cloud.resources() == []


def test_an_image_whose_only_python_is_3_9_joins(cluster):
    (worker,) = workers()
    assert sh(host(worker["name"]), "python3 -V").startswith("Python 3.9.")
    assert alive()[worker["address"]]["labels"]["team"] == "vision"


def test_a_pools_systemd_overrides_reach_its_workers_only(cluster):
    hosts = (host(workers()[0]["name"]), "lab-head")
    assert [sh(name, "systemctl show -P Nice ray-lab") for name in hosts] == ["5", "0"]


def test_a_vm_that_azure_adds_joins_with_no_controller_and_a_rerun_keeps_it(cluster):
    shutil.rmtree(STATE)
    (scale_set,) = (item for item in cloud.resources() if item["type"].endswith("ScaleSets"))
    cloud.call("PATCH", scale_set["id"], {"sku": {"capacity": 2}})
    until(lambda: len(alive()) == 3, 180)
    assert [alive()[vm["address"]]["labels"]["team"] for vm in workers()] == ["vision"] * 2
    before = {node["node_id"] for node in alive().values()}
    cloud.clear_requests()
    cluster.play("up")
    assert cloud.writes() == []
    assert {node["node_id"] for node in alive().values()} == before


def test_workers_are_reached_through_the_head_and_a_changed_host_key_is_refused(cluster):
    name = workers()[0]["name"]
    sh(host(name), "cp -a /etc/ssh /root/ssh")
    assert name.split("_")[0][:11] in cluster.run("ansible", name, "-m", "raw", "-a", "hostname").output
    sh(host(name), "rm /etc/ssh/ssh_host_*; ssh-keygen -A; systemctl restart ssh")
    refused = cluster.run("ansible", name, "-m", "raw", "-a", "true", "-e", "ansible_ssh_args=-C", ok=False)
    assert "Host key verification failed" in refused.text
    sh(host(name), "cp -a /root/ssh/. /etc/ssh; systemctl restart ssh")


@pytest.mark.full
def test_a_worker_that_fails_to_configure_shows_its_error_in_the_run_and_in_status(cluster):
    failing = {"ray_setup_commands": ["echo the disk is on fire >&2; exit 3"]}
    cluster.file["pools"]["bad"] = {"count": 1, "vars": failing}
    failed = cluster.play("up", ok=False)
    (worker,) = (vm for vm in workers() if vm["name"].startswith("lab-bad"))
    assert worker["name"] in failed.text and "the disk is on fire" in failed.text
    assert re.search(r"(?m)^rayfleet \S+  \d of \d joined, 1 installing$", failed.output)
    page = max(STATE.glob("timeline-*.html")).read_text()
    assert all(f'"bar {bar}' in page for bar in ("boot", "install failed", "join")) and "on fire" not in page
    assert "the disk is on fire" in cluster.play("status").text
    listed = json.loads((STATE / "status.json").read_text())["nodes"]
    assert {node["pool"]: node["state"] for node in listed if node["role"] == "worker"} == {
        "cpu": "alive",
        "bad": "missing",
    }


@pytest.mark.full
def test_one_rerun_mends_that_worker_and_drains_the_one_that_a_shrink_removes(cluster):
    before = {vm["address"] for vm in workers()}
    del cluster.file["pools"]["bad"]["vars"]
    cluster.file["pools"]["cpu"]["max"] = 1
    cluster.play("up")
    after = {vm["address"] for vm in workers()}
    (removed,) = before - after
    assert len(after) == 2 and after < set(alive())
    (node,) = (node for node in nodes() if node["node_ip"] == removed)
    assert node["state"] == "DEAD" and "SIGTERM" in node["state_message"]
