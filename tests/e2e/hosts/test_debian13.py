"""tests/lab/run --hosts 2 --image head=debian13 --image worker1=debian13 -- pytest tests/e2e/hosts/test_debian13.py"""

from ssh_cluster import HOSTS, STATE, Cluster, run, sh


def test_a_cluster_lives_its_life_on_debian_13(tmp_path):
    pair = Cluster(tmp_path, HOSTS[:2], ray_firewall=True, ray_redis=True)
    assert {sh(host, "cat /etc/debian_version")[:3] for host in pair.hosts} == {"13."}
    assert "2 of 2 nodes ran a task" in pair.up().text
    assert pair.up().changed == set()
    pair.everywhere()
    pair.play("connect")
    assert run(["ssh", "-F", STATE / "ssh_config", "head", "python -V"]).output.startswith("Python 3.13.")
    assert "0 problems" in pair.play("doctor").text
    pair.play("down")
    assert sh("head", "find /etc /opt /var/lib -name '*rayfleet*'") == ""
