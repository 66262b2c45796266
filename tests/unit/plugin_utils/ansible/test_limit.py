"""--limit is honoured or refused, before any host is contacted."""

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._core.values import InputError
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._ansible import host_limit
from cloud_driver import ROOT, Ansible

HOSTS = {"ray_head": ["h"], "ray_workers": ["w1", "w2"]}
CLOUD = {**HOSTS, "rayfleet_cloud": ["h", "w1", "w2"]}
SLURM = {"ray_head": [], "ray_workers": [], "rayfleet_gateway": ["login"]}
DAILY = ("status", "connect", "submit", "sync", "logs", "doctor")


@pytest.mark.parametrize(
    ("groups", "commands", "selected", "words"),
    [
        (HOSTS, ("up", "down", "sync", "logs", "doctor"), ["w1"], None),
        (HOSTS, ("up", *DAILY), ["h"], None),
        (HOSTS, ("down",), ["h", "w1", "w2"], None),
        (HOSTS, ("down",), ["h", "w1"], "leave w2 without one"),
        (HOSTS, ("status", "connect", "submit"), ["w1"], "leaves out the head"),
        (HOSTS, ("up", "down", *DAILY), ["database"], "leaves out"),
        (HOSTS, ("convert",), ["h"], "acts on no host"),
        (CLOUD, ("up", "down", "bake"), ["localhost", "h", "w1", "w2"], "acts on the whole cluster"),
        (CLOUD, ("sync", "logs", "doctor"), ["w1"], None),
        (SLURM, ("up", "down", *DAILY), ["login"], None),
        (SLURM, ("up", "down", *DAILY), ["localhost"], "is reached: login"),
    ],
)
def test_each_command_takes_the_limits_that_it_can_honour(groups, commands, selected, words):
    for command in commands:
        try:
            host_limit.check(command, ",".join(selected), selected, groups)
            refusal = None
        except InputError as error:
            refusal = str(error)
        assert words in refusal if words else refusal is None


def test_every_playbook_starts_with_the_check():
    for path in (ROOT / "playbooks").glob("*.yml"):
        for each in list(path.parent.glob(f"targets/*_{path.name}")) or [path]:
            first = each.read_text().split("\n\n")[0]
            assert "common/check.yml" in first and f"__ray_command: {path.stem}" in first


@pytest.mark.parametrize(("playbook", "limit"), [("down", "h.invalid"), ("status", "w.invalid"), ("up", "db.invalid")])
def test_the_refusal_comes_before_any_login(tmp_path, playbook, limit):
    ansible = Ansible(tmp_path)
    hosts = ansible.write("hosts.ini", "db.invalid\n[ray_head]\nh.invalid\n[ray_workers]\nw.invalid\n")
    done = ansible.run("ansible-playbook", f"playbooks/{playbook}.yml", "-i", hosts, "--limit", limit, ok=False)
    assert f"--limit is '{limit}'" in done.stdout and "UNREACHABLE" not in done.stdout


def test_a_limit_to_the_gateway_runs_the_schedulers_role(tmp_path):
    ansible = Ansible(tmp_path)
    file = ansible.write("demo.rayfleet.yml", {"plugin": "rayfleet.cluster.kubernetes", "name": "demo"})
    ansible.run("ansible-playbook", "site.yml", "-i", file, "-l", "kubernetes", f"-eray_manifests_dir={tmp_path}/out")
    assert list((tmp_path / "out").glob("*.y*ml"))


NODE = {"role": "head", "head": ["10.0.0.1", 6379]}
AT_HEAD = {"node": NODE, "token": "t", "lock": {"id": "a"}, "installed": "a", "expiry": None, "filters": False}


@pytest.mark.parametrize(
    ("settings", "at_head", "run", "words"),
    [
        ({}, {}, {"token": "t"}, None),
        ({}, {}, {"members": {"new": "10.0.0.9"}}, None),
        ({}, {"node": None}, {"others": [None]}, None),
        ({}, {"node": None}, {"others": [None, {"role": "worker"}]}, "the head"),
        ({}, {"node": {**NODE, "role": "worker"}}, {}, "the head"),
        ({}, {}, {"address": ["10.0.0.1", 7000]}, "from 10.0.0.1:6379 to 10.0.0.1:7000"),
        ({}, {}, {"token": "other"}, "the token"),
        ({"auth_mode": "disabled"}, {}, {}, "ray_auth_mode"),
        ({}, {"lock": None}, {}, "the version of Ray"),
        ({}, {"lock": {"id": "earlier"}}, {}, "the version of Ray"),
        ({"max_hours": 2.0}, {}, {}, "ray_max_hours"),
        ({}, {"filters": True}, {"members": {"new": "10.0.0.9"}}, "firewalls"),
    ],
)
def test_a_change_that_every_node_must_follow_is_named(settings, at_head, run, words):
    change = host_limit.cluster_change(
        {"auth_mode": "token", "env_path": None, "max_hours": None, **settings},
        {**AT_HEAD, "members": {"h": "10.0.0.1"}, **at_head},
        **{"address": NODE["head"], "token": None, "members": {"h": "10.0.0.1"}, **run},
    )
    assert words in change if words else change is None
