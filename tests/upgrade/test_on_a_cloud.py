"""Takes over the last release's cluster, on either cloud.

tests/lab/run --cloud gcp --baked -- pytest tests/upgrade/test_on_a_cloud.py
"""

import json
import os
import re
import sys

import pytest
import released
import yaml
from lab import api
from scaling_cluster import HEAD, STATE, Cluster, Job, cloud, host, vms, wait
from ssh_cluster import run, sh

CONFIG = "/etc/rayfleet/lab"


@pytest.fixture
def cluster(tmp_path):
    """The release's cluster. It has only a head until a job needs workers."""
    made = Cluster(tmp_path, {"cpu": {"min": 0, "max": 2}}, ray_max_hours=5)
    if os.environ["LAB_CLOUD"] == "azure":
        cloud.configure(endpoint_in_guests=True)
        # The release cannot boot a size that has only NVMe.
        made.file["head"]["size"] = made.file["pools"]["cpu"]["size"] = "Standard_D2as_v5"
    else:
        # The release cannot use a name again whose service account an earlier test has deleted.
        cloud.configure(deleted_accounts_forbidden=False)
    made.path.write_text(yaml.safe_dump(made.file))
    run(["ansible-playbook", "site.yml", "-i", made.path], cwd=released.checkout(tmp_path))
    assert has_cipher(), "the release did not run"
    return made


def has_cipher():
    return "/wire.py" in sh(HEAD, "python3 -m zipfile -l /opt/rayfleet/lab/bundle.zip")


def boot_script(vm):
    if vm["user_data"]:
        return vm["user_data"]
    (instance,) = (item for item in cloud.resources() if item["name"] == vm["name"] and "disk" not in item["type"])
    metadata = cloud.call("GET", instance["id"])["metadata"]["items"]
    return next(item["value"] for item in metadata if item["key"] == "startup-script")


def read(path):
    return json.loads(sh(HEAD, f"cat {path}"))


def autoscaler_state():
    return read("/var/lib/rayfleet-lab-autoscaler/work/state.json")


def must_survive():
    commands = ("pgrep -x raylet", f"sha256sum {CONFIG}/token")
    on_nodes = [sh(name, command) for name in (HEAD, host(vms("cpu")[0])) for command in commands]
    return on_nodes, (STATE / "token").read_text(), read(f"{CONFIG}/autoscaler.json")["since"]


def test_a_released_cluster_is_taken_over_while_its_job_runs(cluster):
    job = Job("through_the_upgrade", 1, 600)
    wait(job.attempts)
    before, events = must_survive(), wait(lambda: autoscaler_state()["events"])
    listed = run([sys.executable, "-m", "rayfleet", "list", "--only", os.environ["LAB_CLOUD"]]).text
    assert re.search(r"END lab \w+ \S+ \S+ you running 2 \d+ min \$[\d.]+ unknown", listed), listed

    assert "2 of 2 nodes ran a task" in cluster.play("up").text
    assert not has_cipher()
    cloud.clear_requests()
    assert cluster.play("up").changed == set() and cloud.writes() == []

    # The first job holds the only CPU, so the autoscaler adds a VM for the second.
    second = Job("after_the_upgrade", 1, 600)
    (attempt,) = wait(second.attempts)
    old, new = vms("cpu")
    assert attempt["host"] == sh(host(new), "hostname")
    assert boot_script(new) == boot_script(old) and "rayfleet boot script, format 1" in boot_script(new)
    assert autoscaler_state()["events"][: len(events)] == events

    assert must_survive() == before and len(job.attempts()) == 1
    job.finish()
    second.finish()
    cluster.play("down")
    assert cloud.resources() == []


@pytest.mark.full
def test_a_worker_that_has_the_released_bundle_but_no_plan_yet_joins_the_upgraded_head(cluster):
    # A worker goes on asking a head that does not know its pool.
    offer = {**read(f"{CONFIG}/join.json"), "pools": {}}
    api.execute(HEAD, f"cat > {CONFIG}/join.json; systemctl stop rayfleet-lab-join.service", json.dumps(offer))
    job = Job("during_the_upgrade", 1, 600)
    (vm,) = wait(lambda: [vm for vm in vms("cpu") if vm["state"] == "running"])
    wait(lambda: sh(host(vm), "ls /run/rayfleet-lab-join.lock; true"))

    assert "2 of 2 nodes ran a task" in cluster.play("up").text
    assert [each["name"] for each in vms("cpu")] == [vm["name"]]
    wait(job.attempts)
    job.finish()
    assert cluster.play("up").changed == set()
    cluster.play("down")
    assert cloud.resources() == []
