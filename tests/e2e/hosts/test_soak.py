"""Long runs, inside `tests/lab/run --hosts 3 --baked`."""

from ssh_cluster import Cluster, node_ids, sh


def test_twenty_up_and_down_cycles_reach_the_full_count_every_time(tmp_path):
    cluster = Cluster(tmp_path, ray_env_path="/opt/ray")
    for _ in range(20):
        cluster.up()
        assert len(node_ids()) == 3
        cluster.play("down")
        assert sh("worker1", "pgrep -cx raylet || true") == "0"
