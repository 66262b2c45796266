"""Workers that configure themselves: tests/lab/run --cloud azure -- pytest tests/e2e/cloud/test_environments.py"""

import contextlib
import json
import os
import threading
from pathlib import Path

import pytest
import yaml
from in_containers import in_tasks
from lab import LabError, api
from lab.clouds.control import connect
from lab.registry import LOGIN, prepare
from ssh_cluster import run, sh, until

pytestmark = pytest.mark.full
cloud = connect()


def state(host):
    return api.execute(host, "cat /var/lib/rayfleet/lab/launcher.json", check=False).stdout


@pytest.fixture
def play(tmp_path):
    path, file = tmp_path / "lab.rayfleet.yml", yaml.safe_load(Path(os.environ["LAB_INVENTORY"]).read_text())

    def play(name, workers, pool_variables=None, **variables):
        pools = {"cpu": {"count": workers, "vars": pool_variables or {}}}
        given = {**file["vars"], "ray_autoscaler": False, **variables}
        path.write_text(yaml.safe_dump({**file, "pools": pools, "vars": given}))
        return run(["ansible-playbook", f"playbooks/{name}.yml", "-i", path])

    yield play
    play("down", 0)


@pytest.fixture
def engines_can_run():
    """Gives each VM the lab's settings for Podman while it boots."""
    done, ended = set(), threading.Event()

    def watch():
        while not ended.wait(0.3):
            for name in {name for name, host in api.hosts().items() if host["pid"]} - done:
                with contextlib.suppress(LabError):
                    prepare(name)
                    done.add(name)

    thread = threading.Thread(target=watch)
    thread.start()
    yield
    ended.set()
    thread.join()


def test_a_vm_that_the_cloud_adds_later_pulls_its_pools_digest_though_the_tag_has_moved(
    registry, engines_can_run, play
):
    pool = {"ray_container_image": registry.push("pool", "pool 1")}
    play("up", 1, pool, ray_container_image=registry.push("head", "head 1"), ray_container_login=LOGIN)
    registry.push("pool", "pool 2")
    (scale_set,) = (item for item in cloud.resources() if item["type"].endswith("ScaleSets"))
    cloud.call("PATCH", scale_set["id"], {"sku": {"capacity": 2}})
    until(lambda: sum('"running"' in state(name) for name, host in api.hosts().items() if host["pid"]) == 3, 180)
    editions = in_tasks("cat /edition", "lab-head", "lab")
    assert sorted(editions.values()) == [["head 1"], ["pool 1"], ["pool 1"]]


def test_a_worker_installs_the_heads_conda_lock(play):
    play("up", 1, ray_conda_file="extensions/molecule/conda/environment.yml")
    records = [json.loads(sh(host, "cat /etc/rayfleet/lab/env.json")) for host in api.hosts()]
    # A lock has this key only once it has been stored.
    for record in records:
        record["lock"].pop("format", None)
    assert len(records) == 2 and records[0] == records[1]
    (worker,) = set(api.hosts()) - {"lab-head"}
    raylet = sh(worker, "tr '\\0' '\\n' < /proc/$(pgrep -x raylet)/environ").splitlines()
    assert {"TEAM=vision", f"CONDA_PREFIX={Path(records[0]['python']).parents[1]}"} <= set(raylet)
