"""Training across nodes: tests/lab/run --slurm --baked --with torch -- pytest THIS_FILE"""

import json
import re
from pathlib import Path

import pytest
from lab import api
from slurm_cluster import NODES, Cluster


@pytest.fixture(scope="module")
def cluster():
    cluster = Cluster("training")
    cluster.play("up")
    yield cluster
    cluster.play("down", ray_force=True)


def test_ray_is_not_held_to_the_logins_limit_of_open_files(cluster):
    for node in NODES:
        limits = api.execute(node, "cat /proc/$(pgrep -xu user1 raylet)/limits").stdout
        soft, hard = map(int, re.search(r"Max open files +(\d+) +(\d+)", limits).groups())
        assert soft == min(hard, 65536) > 1024


def test_two_nodes_train_one_model(cluster):
    assert {api.execute(node, "hostname -i").stdout for node in NODES} == {"127.0.1.1\n"}
    job = {"ray_working_dir": str(Path(__file__).parent), "ray_entrypoint": "python train.py $RAYFLEET_STORAGE_PATH"}
    found = json.loads(re.search(r"result: (\{.*?\}\})", cluster.play("submit", **job))[1])
    assert found == {"weights": [2, -3], "nccl": dict.fromkeys(NODES, "=eth0")}
