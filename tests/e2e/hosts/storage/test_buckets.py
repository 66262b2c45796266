"""ray_bucket_mounts with real rclone and a real S3 server. The tests run in order."""

import pytest
from lab import api, s3
from ssh_cluster import Cluster, Job, alive, close_connections, fresh_hosts, sh, until

PATH = "/mnt/my data/100%"
COPY = f"""
import json, pathlib, ray

@ray.remote(num_cpus=0, resources={{"far": 1}})
def copy(folder):
    (folder / "out").mkdir(exist_ok=True)
    return (folder / "out/copy").write_text((folder / "input").read_text().upper())

print("result:", json.dumps(ray.get(copy.remote(pathlib.Path({PATH!r})))))
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    fresh_hosts()
    made = Cluster(tmp_path_factory.mktemp("buckets"), ("head", "worker1"), ray_drain_seconds=1)
    made.hosts["worker1"] = {"ray_resources": {"far": 1}}
    made.vars.update(ray_env_vars=s3.VARIABLES, ray_bucket_mounts={PATH: "s3://data/set"})
    with s3.server():
        s3.put("data/set/input", b"rows")
        s3.put("data/other/input", b"columns")
        assert s3.SECRET[:11] not in made.up("-vv", "--diff").output
        yield made


def test_a_task_reads_the_bucket_and_its_file_is_there_when_it_returns(cluster):
    assert Job("upper", COPY).result() == 4
    assert s3.get("data/set/out/copy") == b"ROWS"


def test_other_accounts_see_neither_the_files_nor_the_key(cluster):
    assert "Permission denied" in api.execute("head", f"runuser -u lab -- ls '{PATH}/'", check=False).stderr
    places = "/proc/[0-9]*/cmdline /etc/systemd /etc/rayfleet"
    assert sh("head", f"runuser -u lab -- grep -rls 'lab-s[e]cret' {places} || true") == ""


def test_a_rerun_changes_nothing(cluster):
    assert not cluster.up().changed


def test_a_wrong_key_is_named_and_the_running_nodes_keep_their_mounts(cluster):
    done = cluster.up(ok=False, ray_env_vars={**s3.VARIABLES, "AWS_SECRET_ACCESS_KEY": "not-the-secret"})
    assert "ray_bucket_mounts has s3://data/set, which this node cannot read" in done.text
    assert "SignatureDoesNotMatch" in done.text
    assert len(alive()) == 2 and sh("head", f"cat '{PATH}/input'") == "rows"


@pytest.mark.parametrize(
    ("path", "cause"), [("/usr/share", "would hide what it holds"), ("/tmp/data", "could redirect the mount")]
)
def test_an_unsafe_mount_point_is_refused_before_anything_changes(cluster, path, cause):
    done = cluster.up(ok=False, ray_bucket_mounts={path: "s3://data/set"})
    assert cause in done.text and not done.changed


def test_the_mount_is_back_after_a_reboot(cluster):
    api.reboot("worker1")
    close_connections()
    until(lambda: api.execute("worker1", f"cat '{PATH}/input'", check=False).stdout == "rows")


def test_a_changed_map_takes_the_old_mount_away(cluster):
    cluster.vars["ray_bucket_mounts"] = {"/mnt/other": "s3://data/other"}
    cluster.up()
    assert sh("worker1", "ls /mnt; cat /mnt/other/input") == "other\ncolumns"


def test_down_unmounts_and_leaves_the_bucket_whole(cluster):
    cluster.play("down")
    for host in cluster.hosts:
        assert sh(host, "ls /mnt; grep -c rclone /proc/mounts || true") == "0"
    assert (s3.get("data/other/input"), s3.get("data/set/out/copy")) == (b"columns", b"ROWS")
