"""Interfaces, bastions and firewalls."""

import os

import pytest
from lab import api
from ssh_cluster import HOSTS, Cluster, address, alive, can_connect, close_connections, node_ids, sh, until

pytestmark = pytest.mark.full

APT = "apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends"


@pytest.fixture
def pair(cluster, tmp_path):
    """A head and one worker; worker2 is an outsider."""
    return Cluster(tmp_path, HOSTS[:2])


def test_nodes_use_the_chosen_network_whatever_ssh_uses_even_through_a_bastion(pair):
    for number, host in enumerate(HOSTS[:2], start=10):
        api.nic(host, f"192.168.50.{number}/24")
    interface = sh("worker1", "ip -o -4 address | awk '/192.168.50/ {print $2}'")
    pair.vars["ansible_ssh_common_args"] += f" -o ProxyCommand='ssh -F {os.environ['LAB_SSH_CONFIG']} -W %h:%p worker2'"
    pair.hosts = {"head": {"ray_network": "192.168.50.0/24"}, "worker1": {"ray_network": interface}}
    pair.up()
    assert set(alive()) == {"192.168.50.10", "192.168.50.11"}
    assert f"from {address('worker2')}" in sh("head", "journalctl --no-pager -u ssh")
    assert [node["state"] for node in pair.status().values()] == ["alive", "alive"]


def test_a_blocked_port_fails_the_run_and_is_named(cluster):
    sh("worker1", f"{APT} nftables")
    sh("worker2", f"{APT} nftables")
    block = "nft 'add table inet t; add chain inet t c {{ type filter hook {} priority 0; tcp dport {} drop; }}'"
    sh("worker1", block.format("input", 6380))
    sh("worker2", block.format("output", 6379))
    run = cluster.up(ok=False)
    assert f"worker1: The head at {address('head')} cannot reach {address('worker1')} on port 6380" in run.text
    assert f"cannot reach the head at {address('head')} on port 6379" in run.text


def test_the_firewall_admits_members_only_waits_for_apt_and_never_touches_ssh(pair):
    hold = "import os, time; os.lockf(os.open('/var/lib/dpkg/lock-frontend', os.O_RDWR), os.F_LOCK, 0); time.sleep(9)"
    api.execute("worker1", ["systemd-run", "python3", "-c", hold])
    pair.up("-e", "ray_firewall=true")
    head = address("head")
    assert can_connect("worker1", head, 6379)
    assert not can_connect("worker2", head, 6379)
    assert can_connect("worker2", head, 22)

    sh("head", "echo 'Port 22\nPort 17022' > /etc/ssh/sshd_config.d/more.conf && systemctl restart ssh")
    assert "SSH's port 17022 is among Ray's ports" in pair.up(ok=False, ray_firewall=True).text
    sh("head", "rm /etc/ssh/sshd_config.d/more.conf")

    api.reboot("head")
    close_connections()
    until(lambda: len(node_ids()) == 2)
    assert not can_connect("worker2", head, 6379)
    pair.play("down")
    assert sh("head", "nft list ruleset") == ""


def test_ufw_and_firewalld_are_opened_to_members_and_put_back(pair):
    sh("head", f"{APT} ufw && ufw allow 22/tcp && ufw --force enable")
    sh("worker1", f"{APT} netbase firewalld needrestart && systemctl start firewalld")
    until(lambda: sh("worker1", "firewall-cmd --state || true") == "running", 30)
    rules = {"head": "ufw show added", "worker1": "firewall-cmd --list-all; firewall-cmd --permanent --list-all"}
    before = {host: sh(host, command) for host, command in rules.items()}
    pair.up()
    assert not can_connect("worker2", address("head"), 6379)
    assert not can_connect("worker2", address("worker1"), 6380)
    ask = 'our %nrconf; do "/etc/needrestart/needrestart.conf"; print map { $nrconf{override_rc}{$_} } '
    for unit, rule in (("ray-ray", "0"), ("rayfleet-ray-jupyter", "0"), ("rayfleet-ray-redis", "0"), ("ray-2", "")):
        matching = f'grep {{ "{unit}.service" =~ /$_/ }} keys %{{$nrconf{{override_rc}}}}'
        assert sh("worker1", f"perl -e '{ask} {matching}'") == rule
    assert pair.up().changed == set()
    pair.play("down")
    assert {host: sh(host, command) for host, command in rules.items()} == before
