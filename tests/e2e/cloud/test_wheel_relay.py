"""A cloud's new workers get their wheels from each other: tests/lab/run --cloud gcp -- pytest THIS_FILE"""

import os
from pathlib import Path

import yaml
from lab import api
from lab.clouds.control import connect
from ssh_cluster import run, sh

cloud = connect()


def test_the_index_serves_the_head_and_one_worker_and_a_later_worker_gets_the_heads_bytecode(tmp_path):
    path, file = tmp_path / "lab.rayfleet.yml", yaml.safe_load(Path(os.environ["LAB_INVENTORY"]).read_text())
    (pool,) = file["pools"].values()

    def play(name, count):
        pool["count"] = count
        path.write_text(yaml.safe_dump(file))
        return run(["ansible-playbook", f"playbooks/{name}.yml", "-i", path]).text

    api.count_downloads()
    assert "4 of 4 nodes ran a task" in play("up", 3)
    counts = api.count_downloads()
    assert [count for name, count in counts.items() if name.startswith(("ray-", "uv-", "grpcio-"))] == [2, 2, 2]
    # The head's autoscaler has its own copy of a few, such as requests.
    assert max(counts.values()) <= 3

    before = set(api.hosts())
    assert "5 of 5 nodes ran a task" in play("up", 4)
    (later,) = set(api.hosts()) - before
    assert "the artifact precompiled- came from" in sh(later, "cat /var/log/startup-script.log")
    play("down", 4)
    assert cloud.resources() == []
