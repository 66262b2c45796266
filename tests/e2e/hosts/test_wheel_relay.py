"""Hosts that have only Python get their wheels from each other: tests/lab/run --hosts 3 -- pytest THIS_FILE"""

from lab import api
from ssh_cluster import HOSTS, Cluster, sh, until


def listeners():
    """The hosts that listen on port 18999, the last of ray_worker_ports."""
    return [host for host in HOSTS if sh(host, "grep -c ':4A37 00000000:0000 0A' /proc/net/tcp || true") != "0"]


def test_the_index_sends_each_package_once_and_nothing_stays_listening(tmp_path):
    cluster = Cluster(tmp_path)
    api.count_downloads()
    # With one fork, each host begins only after its source's task has ended.
    assert "3 of 3 nodes ran a task" in cluster.up("--forks=1").text
    counts = api.count_downloads()
    # The head needs uv to resolve the lock, before there is any wheel to pass on.
    assert len(counts) > 30 and {name[:3]: count for name, count in counts.items() if count > 1} == {"uv-": 2}
    until(lambda: not listeners(), 10)
    assert cluster.up().changed == set()

    cluster.vars["ray_pip_packages"] = ["cowsay"]
    assert "3 of 3 nodes ran a task" in cluster.up().text
    assert [(name.partition("-")[0], count) for name, count in api.count_downloads().items()] == [("cowsay", 1)]
    until(lambda: not listeners(), 10)
    cluster.play("down")
    assert not any(sh(host, "ls /opt/rayfleet 2> /dev/null || true") for host in HOSTS)
