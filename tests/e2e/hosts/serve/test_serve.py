"""Ray Serve on real hosts: tests/lab/run --hosts 2 --baked -- pytest THIS_FILE

One cluster serves every test, in order.
"""

import json
import re
import urllib.request

import pytest
from lab import api
from serve_project import SECRET, Project
from ssh_cluster import STATE, Cluster, address, can_connect, close_connections, node_ids, sh, until


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("project"))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, project):
    made = Cluster(tmp_path_factory.mktemp("cluster"), ["head", "worker1"], ray_serve_config=str(project.path))
    # So the replica runs on the worker, which gets the code from Ray alone.
    made.hosts["head"]["ray_num_cpus"] = 0
    return made


def answer():
    done = api.execute("head", "curl -sSf -m 20 http://127.0.0.1:8000/hello", check=False)
    return json.loads(done.stdout) if done.returncode == 0 else {}


def test_up_serves_the_code_from_a_worker_and_only_on_loopback(cluster):
    said = cluster.up("--diff").text
    assert "Serve application hello: RUNNING, 1 replica" in said and SECRET not in said
    assert answer() == {"word": "first", "secret": SECRET, "host": "worker1"}
    assert not can_connect("worker1", address("head"), 8000) and not can_connect("head", address("worker1"), 8000)
    assert (
        sh("head", "stat -c '%a %U' /etc/rayfleet/ray/serve.json /opt/rayfleet/ray/serve/*").splitlines()
        == ["600 ray-ray"] * 2
    )


def test_connect_forwards_the_port(cluster):
    url = re.search(r"Serve: (http://[\d.:]+)", cluster.play("connect").text)[1]
    assert json.load(urllib.request.urlopen(f"{url}/hello", timeout=20))["word"] == "first"
    cluster.play("connect", ray_disconnect=True)


def test_new_code_is_served_with_no_restart_of_a_node(cluster, project):
    nodes = node_ids()
    project.say("second")
    assert cluster.up().changed == {"head"}
    assert answer()["word"] == "second" and node_ids() == nodes


def test_a_head_that_reboots_deploys_it_again_by_itself(cluster):
    api.reboot("head")
    assert until(answer, 180)["word"] == "second"
    close_connections()
    cluster.status()
    assert json.loads((STATE / "status.json").read_text())["serve"]["applications"]["hello"]["replicas"] == 1


def test_down_needs_force_and_leaves_nothing(cluster):
    assert "would end these jobs: Serve application hello." in cluster.play("down", ok=False).text
    cluster.play("down", ray_force=True)
    assert sh("head", "find /etc/rayfleet /opt/rayfleet 2>/dev/null; true") == ""
