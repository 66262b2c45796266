"""ray_shared_storage on SSH hosts, with real sshfs and Ray Tune. The tests run in order."""

import re

import pytest
from lab import api
from ssh_cluster import Cluster, Job, address, alive, close_connections, fresh_hosts, node_ids, sh, until

FOLDER = "/srv/rayfleet/ray/shared"
AS_RAY = "runuser -u ray-ray --"
EXCHANGE = """
import json, os, pathlib, ray
folder = pathlib.Path(os.environ["RAYFLEET_SHARED_STORAGE"])

@ray.remote(num_cpus=0, resources={"far": 1})
def answer(number):
    (folder / "answer").write_text((folder / "question").read_text() * 2)
    return os.environ["RAYFLEET_STORAGE_PATH"]

seen = []
for number in (1000, 1, 22):
    (folder / "question").write_text(str(number))
    path = ray.get(answer.remote(number))
    seen.append((folder / "answer").read_text())
print("result:", json.dumps([seen, path]))
"""
TUNE = """
import json, pathlib, tempfile
from ray import tune

def trial(config):
    with tempfile.TemporaryDirectory() as folder:
        pathlib.Path(folder, "weights").write_text("learned")
        tune.report({"score": 1}, checkpoint=tune.Checkpoint.from_directory(folder))

tuner = tune.Tuner(tune.with_resources(trial, {"far": 1}), run_config=tune.RunConfig(name="night"))
print("result:", json.dumps(pathlib.Path(tuner.fit()[0].checkpoint.path, "weights").read_text()))
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    fresh_hosts()
    made = Cluster(tmp_path_factory.mktemp("shared"), ("head", "worker1"), ray_shared_storage=True, ray_drain_seconds=1)
    made.vars["ray_setup_commands"] = ["python -m pip install --quiet pandas pyarrow fsspec tensorboardX"]
    made.vars["ray_setup_user"] = "root"
    made.hosts["worker1"] = {"ray_resources": {"far": 1}}
    assert made.up("--check", "--diff").changed == {"head", "worker1"}
    assert sh("head", "ls /srv") == ""
    made.up()
    return made


def test_each_node_reads_at_once_what_another_has_written(cluster):
    assert Job("exchange", EXCHANGE).result() == [["10001000", "11", "2222"], FOLDER]


def test_tune_keeps_a_worker_s_checkpoint_there_with_no_storage_path(cluster):
    assert Job("tune", TUNE).result() == "learned"
    assert sh("head", f"cat {FOLDER}/ray_results/night/*/checkpoint_*/weights") == "learned"


def test_a_rerun_changes_nothing(cluster):
    assert not cluster.up().changed


def test_other_accounts_and_hosts_without_the_token_are_refused(cluster):
    for host in ("head", "worker1"):
        assert "Permission denied" in api.execute(host, f"runuser -u lab -- ls {FOLDER}/", check=False).stderr
    sh("worker2", "ssh-keygen -qN '' -t ecdsa -f /root/stranger")
    sftp = f"sftp -i /root/stranger -oBatchMode=yes -oStrictHostKeyChecking=no -P 6392 ray-ray@{address('head')}"
    assert "Permission denied (publickey)" in api.execute("worker2", sftp, check=False).stderr


def test_a_new_worker_gets_the_folder_and_no_node_restarts(cluster):
    before = node_ids()
    cluster.hosts["worker2"] = {}
    cluster.up()
    assert sh("worker2", f"{AS_RAY} cat {FOLDER}/answer") == "2222"
    assert before.items() <= node_ids().items()


def test_down_of_a_worker_deletes_nothing_through_its_mount(cluster):
    cluster.play("down", "--limit", "worker2")
    del cluster.hosts["worker2"]
    assert sh("worker2", "ls /srv; grep -c fuse.sshfs /proc/mounts || true") == "0"
    assert sh("head", f"cat {FOLDER}/answer") == "2222"


def test_the_folder_is_back_after_the_head_has_crashed(cluster):
    before = node_ids()
    api.crash("head")
    close_connections()
    until(lambda: len(now := node_ids()) == 2 and not set(now.values()) & set(before.values()), 180)
    assert Job("again", EXCHANGE).result()[0] == ["10001000", "11", "2222"]


def test_a_mount_whose_program_was_killed_comes_back(cluster):
    sh("worker1", "systemctl kill --signal=KILL rayfleet-ray-shared")
    until(lambda: api.execute("worker1", f"{AS_RAY} cat {FOLDER}/answer", check=False).stdout == "2222")
    assert len(alive()) == 2


def test_a_new_token_changes_the_keys(cluster):
    before = sh("worker1", "cat /etc/rayfleet/ray/sftp.pub")
    cluster.vars["ray_auth_token"] = "b" * 64
    cluster.up()
    assert sh("worker1", "cat /etc/rayfleet/ray/sftp.pub") != before
    assert sh("worker1", f"{AS_RAY} cat {FOLDER}/answer") == "2222"


def test_down_keeps_the_files_and_they_can_still_be_pulled(cluster, tmp_path):
    assert re.search(rf"Left on head, because it holds files that jobs wrote: .*{FOLDER}", cluster.play("down").output)
    assert sh("worker1", "ls /srv; ls /etc/systemd/system | grep -c ray || true") == "0"
    assert sh("head", f"stat -c %U:%a {FOLDER}; ls /etc/systemd/system | grep -c ray || true") == "root:700\n0"
    cluster.play("sync", ray_pull="ray_results", ray_sync_dest=str(tmp_path))
    assert [path.read_text() for path in tmp_path.glob("ray_results/night/*/checkpoint_*/weights")] == ["learned"]
