"""The full cluster returns with no playbook running."""

import random

from lab import api
from ssh_cluster import HOSTS, address, close_connections, node_ids, sh, until


def renewed(before, hosts):
    def check():
        now = node_ids()
        return len(now) == 3 and all(now[address(host)] != before[address(host)] for host in hosts) and now

    return until(check)


def reasons(host):
    return sh(host, "journalctl --no-pager -b -o cat -u ray-ray | grep '^starting again' || true").splitlines()


def test_a_raylet_that_is_killed_or_leaves_cleanly_is_replaced(running):
    before = node_ids()
    sh("worker1", "kill -KILL $(pgrep -x raylet)")
    sh("worker2", "kill -TERM $(pgrep -x raylet)")
    after = renewed(before, ["worker1", "worker2"])
    assert after[address("head")] == before[address("head")]


def test_workers_notice_a_new_head_themselves(running):
    before = node_ids()
    sh("head", "kill -KILL $(pgrep -x gcs_server)")
    renewed(before, HOSTS)
    assert reasons("worker1")[-1] == "starting again: the head was restarted"


def test_workers_notice_a_head_that_lost_power(running):
    before = node_ids()
    api.crash("head")
    renewed(before, HOSTS)
    assert reasons("worker2")[-1] == "starting again: the head was restarted"


def test_a_killed_launcher_is_replaced_and_leaves_nothing_behind(running):
    before = node_ids()
    sh("worker1", "systemctl kill --kill-who=main --signal=KILL ray-ray")
    renewed(before, ["worker1"])
    assert sh("worker1", "pgrep -cx raylet") == "1"


def test_all_hosts_reboot_in_any_order_and_old_sessions_go(running):
    before = node_ids()
    for host in random.Random(28).sample(HOSTS, 3):
        api.reboot(host)
    renewed(before, HOSTS)
    close_connections()
    running.everywhere()
    until(lambda: len(sh("worker1", "ls -d /var/lib/rayfleet/ray/tmp/session_2*").split()) <= 3)
    assert "raylet" in sh("worker1", "ls /var/lib/rayfleet/ray/tmp/session_latest/sockets")


def test_a_change_to_the_head_alone_waits_for_the_workers_to_follow(running):
    running.hosts["head"] = {"ray_num_cpus": 0}
    run = running.up()
    assert run.changed == {"head"}
    assert "3 of 3 nodes ran a task" in run.text
