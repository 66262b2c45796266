"""Clusters of users who have no sudo, inside `tests/lab/run --hosts 2 --baked`. The tests run in order."""

import json
import urllib.request

import pytest
from lab import api
from ssh_cluster import close_connections, run, sh, until
from tenants import HOSTS, Tenant, add_user, raylets, together, traces

pytestmark = pytest.mark.full


def systemctl(user, words, host="head"):
    return sh(host, f"runuser -u {user} -- env XDG_RUNTIME_DIR=/run/user/$(id -u {user}) systemctl --user {words}")


@pytest.fixture(scope="module")
def users(tmp_path_factory):
    """The first has one home for both hosts, as on NFS. The second has to turn lingering on."""
    folder = tmp_path_factory.mktemp("rootless")
    sh("head", "mkdir -m 755 /shared/home; chmod 755 /shared")
    add_user("one", "/shared/home/one")
    add_user("two", "/home/100% two", linger=False)
    limits = {"ray_cpu_limit": 1, "ray_memory_limit": "3GiB", "ray_priority": 50}
    limits["ray_systemd_overrides"] = {"Service": {"Nice": 5}}
    one = Tenant(folder, "first", ansible_user="one", ray_service="user", **limits)
    return one, Tenant(folder, "second", ["head"], ansible_user="two", ray_service="user")


def test_a_host_that_would_end_the_node_at_logout_is_refused_with_the_fix(users):
    assert "loginctl enable-linger two" in users[1].up(ok=False).text
    assert traces("head", "second") == []


def test_two_users_and_root_start_at_the_same_moment_and_users_hear_what_is_not_enforced(users, tmp_path):
    one, two = users
    sh("head", "apt-get update -qq; apt-get install -qy --no-install-recommends polkitd")
    rooted = Tenant(tmp_path, "third", ["head"])
    first, second, _ = together(one.up, two.up, rooted.up)
    assert "ray_priority cannot be enforced on this host" in first.text and "enforced" not in second.text
    assert sh("head", "ls /var/lib/systemd/linger").split() == ["one", "two"]
    assert systemctl("one", "show ray-first -P CPUQuotaPerSecUSec") == "1s"
    assert systemctl("one", "show ray-first -P Nice") == "5"
    clusters = two.neighbours()[1]["head"]
    assert {name: each["owner"] for name, each in clusters.items()} == {"first": "one", "second": "two", "third": "lab"}
    assert sorted(each["block"] for each in clusters.values()) == [0, 1, 2]
    assert len({sh(host, "find /var/tmp -maxdepth 1 -type d -user one") for host in HOSTS} - {""}) == 1
    stolen = "cat /shared/home/one/.rayfleet/first/*/config/token; ls $(find /var/tmp -maxdepth 1 -type d -user one)"
    assert api.execute("head", ["runuser", "-u", "two", "--", "sh", "-c", stolen], check=False).stdout == ""
    rooted.play("down")


def test_the_daily_playbooks_work(users, tmp_path):
    one, two = users
    assert one.job()["users"] == ["one"] * 2
    (tmp_path / "data").write_text("pushed")
    _, doctor, *_ = together(
        lambda: one.play("status"),
        lambda: one.play("doctor"),
        lambda: one.play("logs", ray_logs_dest=str(tmp_path / "logs.tar.gz")),
        lambda: two.play("sync", ray_push=str(tmp_path / "data")),
    )
    assert [node["state"] for node in json.loads((one.state / "status.json").read_text())["nodes"]] == ["alive"] * 2
    assert "0 problems" in doctor.text and sh("head", "cat ~two/data") == "pushed"
    assert "raylet.out" in run(["tar", "-tf", tmp_path / "logs.tar.gz"]).text
    assert two.up(ray_jupyter=True).changed == {"head"}
    assert systemctl("two", "is-active rayfleet-second-jupyter") == "active"
    two.play("connect")
    ports = json.loads((two.state / "tunnel.json").read_text())["ports"]
    for name, path, kind, token in (("dashboard", "jobs/", "Bearer", ""), ("jupyter", "status", "token", "jupyter_")):
        login = {"Authorization": f"{kind} {(two.state / f'{token}token').read_text()}"}
        request = urllib.request.Request(f"http://127.0.0.1:{ports[name]}/api/{path}", headers=login)
        assert urllib.request.urlopen(request).status == 200
    assert run([two.state / "shell", "id -un"]).text == "two"
    assert "-e ray_service=user" in two.play("down", ok=False, ray_service="detached").text
    two.play("down")
    assert traces("head", "second") == []


def test_the_nodes_return_after_a_reboot_with_nobody_logged_in(users):
    one, _ = users
    close_connections()
    sh("head", "rm -r /var/tmp/rayfleet-*")
    api.reboot(*HOSTS)
    until(lambda: all(raylets("one")), 180)
    until(lambda: sh("head", "ls /var/tmp | grep first || true"))
    assert systemctl("one", "show ray-first -P Nice") == "5"
    assert one.up().changed == set()


def test_the_end_comes_without_root_too(users):
    one, _ = users
    # On a slow machine the end may overtake the run.
    one.up(ray_max_hours=0.008, ok=None)
    until(lambda: [traces(host, "first") for host in HOSTS] == [[], []], 120)
    assert raylets("one") == [[], []] and sh("head", "find /var/tmp -user one") == ""


def test_down_leaves_the_mounted_files_of_another_logins_cluster(users, tmp_path):
    (tmp_path / "main.py").write_text("code")
    mounts = {"ray_file_mounts": {"/home/both/main.py": str(tmp_path / "main.py")}}
    add_user("both", "/home/both")
    own = Tenant(tmp_path, "own", ["head"], ansible_user="both", ray_service="user", **mounts)
    rooted = Tenant(tmp_path, "rooted", ["head"], **mounts)
    own.up(), rooted.up()
    assert "because the cluster rooted uses it" in own.play("down").text
    assert sh("head", "cat /home/both/main.py") == "code"
