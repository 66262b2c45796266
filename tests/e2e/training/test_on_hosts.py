"""Training across nodes: tests/lab/run --hosts 2 --baked --firewalls --with torch -- pytest THIS_FILE

One cluster serves every test.
"""

from pathlib import Path

import pytest
from lab import api
from ssh_cluster import HOSTS, Cluster, Job, address, can_connect, sh, until

TRAIN = Path(__file__).with_name("train.py").read_text()
LEAVE_CALLS = Path(__file__).with_name("leave_calls.py").read_text()
SWITCH_ON = {
    "none": "true",
    "ufw": "ufw --force enable",
    "firewalld": "systemctl start firewalld && firewall-cmd --state",
}


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    return Cluster(tmp_path_factory.mktemp("pair"), HOSTS[:2], ray_env_path="/opt/ray")


def test_the_hosts_boot_behind_firewalls(pair):
    assert sh("head", "ufw status").startswith("Status: active")
    assert sh("worker1", "firewall-cmd --state") == "running"
    sh("head", "systemd-run python3 -m http.server 9000")
    until(lambda: can_connect("head", "127.0.0.1", 9000))
    assert not can_connect("worker1", address("head"), 9000)


@pytest.mark.parametrize("firewall", SWITCH_ON)
def test_two_stock_hosts_train_one_model(pair, firewall):
    for host in pair.hosts:
        assert sh(host, "hostname -i") == "127.0.1.1"
        sh(host, f"ufw disable && systemctl stop firewalld && {SWITCH_ON[firewall]}")
    pair.up()
    found = Job(f"under-{firewall}", TRAIN, "/shared/results").result()
    assert found == {"weights": [2, -3], "nccl": {"head": "=eth0", "worker1": "=eth0"}}


def test_the_ports_of_training_are_open_to_members_alone_for_as_long_as_any_cluster_needs_them(pair, tmp_path):
    sh("head", f"systemctl stop firewalld && {SWITCH_ON['ufw']}")
    sh("worker1", f"ufw disable && {SWITCH_ON['firewalld']}")
    outsider = api.add("outsider")
    pair.up(ray_allowed_cidrs=[outsider["address"]])
    for host in pair.hosts:
        sh(host, "systemd-run python3 -m http.server 40000")
        until(lambda host=host: can_connect(host, "127.0.0.1", 40000))

    def reachable():
        return [can_connect("worker1", address("head"), 40000), can_connect("head", address("worker1"), 40000)]

    assert can_connect("outsider", address("head"), 6379)
    assert not any(can_connect("outsider", address(host), 40000) for host in pair.hosts)
    second = Cluster(tmp_path, HOSTS[:2], ray_env_path="/opt/ray", ray_cluster_name="second")
    second.up()
    assert second.up().changed == set()
    pair.play("down")
    assert reachable() == [True, True]
    second.play("down")
    assert reachable() == [False, False]


def test_the_helpers_that_ray_train_and_ray_data_leave_behind_are_not_running_work(pair):
    pair.up()
    Job("train", TRAIN, "/shared/results").result()
    assert "AutoscalingCoordinator" in Job("leave-calls", LEAVE_CALLS).result()
    assert "Removed the cluster" in pair.play("down").text
