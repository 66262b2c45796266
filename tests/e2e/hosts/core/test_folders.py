"""Ray's folders on a stock host: a path that leaves little room for sockets, and a disk that is root's."""

import pytest
from ssh_cluster import HOSTS, Cluster, sh

pytestmark = pytest.mark.full

SPILL = "import ray; kept = [ray.put(bytes([n]) * 40_000_000) for n in range(4)]; print(sum(ray.get(kept[0])), 'back')"


def test_the_longest_name_that_is_not_shortened_starts_whatever_the_process_ids(cluster, tmp_path):
    if int(sh("head", "echo $$")) < 10**6:
        pytest.skip("this kernel gives the lab's hosts no process ids of seven digits")
    pair = Cluster(tmp_path, HOSTS[:2], ray_env_path="/opt/ray", ray_cluster_name="eighteen-letters-x")
    assert "2 of 2 nodes ran a task" in pair.up().text
    assert sh("worker1", "ls /var/lib/rayfleet") == "eighteen-letters-x"


def test_a_new_spill_folder_is_made_for_ray_and_removed_and_one_of_roots_is_refused(cluster, tmp_path):
    alone = Cluster(tmp_path, HOSTS[:1], ray_env_path="/opt/ray")
    alone.vars["ray_start_params"] = {"object-spilling-directory": "/data/ray/spill"}
    sh("head", "mkdir /data")
    refused = alone.up(ok=False, ray_start_params={"object-spilling-directory": "/data"})
    assert "ray-ray cannot write to /data. Name a new folder, such as /data/ray" in refused.text
    assert not refused.changed
    alone.up("--check")
    assert sh("head", "ls /data") == ""

    alone.up()
    job = f"python -c \"{SPILL}; import glob; print('spilled:', bool(glob.glob('/data/ray/spill/*/*')))\""
    assert "0 back spilled: True" in alone.play("submit", ray_entrypoint=job).text
    assert sh("head", "stat -c '%U %a' /data /data/ray/spill").splitlines() == ["root 755", "ray-ray 700"]
    assert alone.up().changed == set()
    alone.play("down")
    assert sh("head", "ls -A /data") == ""
