"""The roles in somebody else's playbook: tags, serial, strategies and group names. The tests run in order."""

import pytest
import yaml
from ssh_cluster import HOSTS, Cluster, address, alive, fresh_hosts, node_ids, run, sh, until

SHOW = {"name": "Show the result", "ansible.builtin.debug": {"msg": "RESULT {{ rayfleet_cluster.address }}"}}
LISTEN = {
    "name": "Listen",
    "listen": "ray_restarted",
    "ansible.builtin.debug": {"msg": "HEARD-{{ inventory_hostname }}"},
}
ROLES = ["rayfleet.cluster.ray_driver", "rayfleet.cluster.ray_env", "rayfleet.cluster.ray_node"]
SETUP = {"ray_setup_commands": ["touch /etc/set-up"], "ray_firewall": True}


class Theirs(Cluster):
    """The groups are boss and crew, and the inventory has a host that is none of rayfleet's business."""

    def inventory(self):
        super().inventory()
        content = yaml.safe_load(self.path.read_text())
        groups = content["all"]["children"]
        content["all"]["children"] = {
            "boss": groups["ray_head"],
            "crew": groups["ray_workers"],
            "cluster": {"children": {"boss": {}, "crew": {}}},
            "databases": {"hosts": {"db.invalid": {}}},
        }
        self.path.write_text(yaml.safe_dump(content))
        return str(self.path)

    def apply(self, *arguments, ok=True, **keywords):
        play = {"hosts": "boss:crew", "gather_facts": False, "roles": ROLES, "tasks": [SHOW], "handlers": [LISTEN]}
        path = self.path.with_name("play.yml")
        path.write_text(yaml.safe_dump([{**play, **keywords}]))
        return run(["ansible-playbook", path, "-i", self.inventory(), *arguments], ok)


@pytest.fixture(scope="module", autouse=True)
def hosts():
    fresh_hosts()


@pytest.fixture
def theirs(tmp_path):
    return Theirs(tmp_path, ray_head_group="boss", **SETUP)


def heard(done):
    return {host for host in HOSTS if f"HEARD-{host}" in done.text}


def has(path):
    return {host for host in HOSTS if sh(host, f"test -e {path} && echo yes || true")}


def test_the_strategy_free_is_refused(theirs):
    done = theirs.apply(strategy="free", ok=False)
    assert "Set strategy: linear" in done.text and not done.changed


def test_serial_with_the_workers_first_is_refused(theirs):
    done = theirs.apply(hosts="crew:boss", serial=1, ok=False)
    assert "Put the head's group first" in done.text and not done.changed


def test_a_phase_names_the_one_that_it_needs(theirs):
    assert "Include the tag ray_start" in theirs.apply("--tags=ray_verify", ok=False).text
    done = theirs.apply("--tags=ray_start", ok=False)
    assert "Include the tag ray_env" in done.text and not done.changed


def test_the_users_own_tag_runs_none_of_ours(theirs):
    done = theirs.apply("--tags=theirs", tasks=[{"ansible.builtin.raw": "true", "tags": "theirs"}])
    assert "ok=" in done.text and not has("/etc/rayfleet") and not has("/var/tmp/rayfleet-*-reserved.json")


def test_serial_works_for_the_driver_alone_and_in_check_mode_before_the_head_has_a_lock(theirs):
    assert not theirs.apply(roles=ROLES[:1], tasks=[], serial=2).changed
    assert theirs.apply("--check", serial=2).changed == set(HOSTS) and not has("/etc/rayfleet")


def test_the_phases_before_the_start_run_alone(theirs):
    assert not theirs.apply("--tags=ray_driver").changed
    assert theirs.apply("--tags=ray_env").changed == has("/opt/rayfleet/ray/envs") == set(HOSTS)
    assert not has("/etc/set-up")
    assert theirs.apply("--tags=ray_code").changed == has("/etc/set-up") == set(HOSTS)
    assert not has("/etc/rayfleet/ray/node.json")


def test_serial_starts_the_nodes_one_by_one_behind_a_firewall(theirs):
    done = theirs.apply(serial=1)
    assert "3 of 3 nodes ran a task" in done.text and heard(done) == set(HOSTS)
    assert done.text.count(f"RESULT {address('head')}:6379") == 3
    assert all(address("worker2") in sh(host, "nft list ruleset") for host in HOSTS)


def test_a_rerun_changes_nothing_and_notifies_nobody_with_or_without_serial(theirs):
    before = node_ids()
    for keywords in ({}, {"serial": 2}):
        done = theirs.apply(**keywords)
        assert not done.changed and not heard(done) and done.text.count("RESULT") == 3
    assert node_ids() == before


def test_only_the_start_restarts_a_changed_node_and_only_the_proof_verifies(theirs):
    before = node_ids()
    theirs.hosts["worker1"]["ray_num_cpus"] = 2
    verified = theirs.apply("--tags=ray_verify")
    assert "3 of 3 nodes ran a task" in verified.text and not verified.changed and node_ids() == before
    started = theirs.apply("--skip-tags=ray_verify")
    assert heard(started) == {"worker1"} and "nodes ran a task" not in started.text
    assert until(lambda: alive().get(address("worker1")))["resources_total"]["CPU"] == 2


def test_the_playbook_runs_a_phase_and_refuses_a_tag_that_selects_none(theirs):
    assert "Name the workers' group too" in theirs.up(ok=False).text
    done = theirs.up("--tags=ray_verify", ray_workers_group="crew")
    assert "3 of 3 nodes ran a task" in done.text and "no hosts matched" not in done.text
    assert "The phases are ray_driver" in theirs.up("--tags=ray_node", ray_workers_group="crew", ok=False).text
    # A workers' group may hold the head too.
    theirs.hosts = {host: {**own, "ray_workers_group": "cluster"} for host, own in theirs.hosts.items()}
    assert "leave worker1, worker2 without one" in theirs.play("down", "--limit=boss", ok=False).text
    assert "down has no phases" in theirs.play("down", "--tags=ray_start", ok=False).text


def test_the_daily_playbooks_find_the_cluster_by_the_heads_group(theirs):
    assert {name: node["state"] for name, node in theirs.status().items()} == dict.fromkeys(HOSTS, "alive")
    theirs.everywhere()
    assert "db.invalid" not in theirs.play("doctor").text
    assert theirs.play("down").changed == set(HOSTS) and not has("/etc/rayfleet/ray")
