"""A command does what it says, or its last line says why not. These tests leave the cluster as it is."""

import os
import re
import socket

import pytest
import yaml
from ssh_cluster import run


def last_line(done):
    return done.output.strip().splitlines()[-1]


def is_local(cluster):
    return "localhost" in str(cluster.file.get("ray_head"))


def test_a_limit_that_leaves_out_part_of_the_cluster_removes_nothing(cluster):
    limit = "nobody" if is_local(cluster) else "ray_head,localhost"
    assert "--limit" in last_line(cluster.play("down", "--limit", limit, ok=False))
    assert cluster.shell("echo here") == "here"


def test_somebody_else_s_down_does_not_remove_the_cluster(cluster, monkeypatch):
    with monkeypatch.context() as patch:
        cluster.become_a_stranger(patch)
        done = cluster.play("down", "--diff", ok=None)
    # Where each login has clusters of its own, the stranger's `down` finds none.
    assert "ray_take_over=true" in done.text if done.code else not done.changed, done.output
    assert cluster.shell("echo still here") == "still here"


def test_a_limit_that_selects_the_way_to_the_head_is_honoured(cluster):
    assert re.search(r"head +\S+ +alive", cluster.play("status", "--limit", "all:!ray_workers").text)


@pytest.mark.parametrize(
    ("playbook", "name"), [("down", "ray_job_id"), ("submit", "ray_pull"), ("down", "ray_froce"), ("up", "ray_pools")]
)
def test_a_setting_that_would_not_be_used_is_named_in_the_last_line(cluster, playbook, name):
    done = cluster.play(playbook, ok=False, **{name: "x"})
    assert name in last_line(done) and not done.changed


def test_connect_outlasts_the_disconnect_of_a_namesake_and_goes_through_no_proxy(cluster, tmp_path):
    env = re.search(r"ray list`: \. (\S+)", cluster.play("connect").text)[1]
    name = os.path.basename(os.path.dirname(env))
    other = {"ansible_connection": "local", "ray_service": "detached", "ray_cluster_name": name}
    if is_local(cluster):
        other = {**other, "ansible_connection": "ssh", "ansible_host": "namesake.invalid"}
    (tmp_path / "other.yml").write_text(yaml.safe_dump({"ray_head": {"hosts": {"namesake": other}}}))
    run(["ansible-playbook", "playbooks/connect.yml", "-i", tmp_path / "other.yml", "-eray_disconnect=true"])

    with socket.create_server(("127.0.0.1", 0)) as proxy:
        proxied = {key: value for key, value in os.environ.items() if "proxy" not in key.lower()}
        proxied["http_proxy"] = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        run(["sh", "-c", f". {env} && ray job list"], env=proxied, timeout=120)
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()
    cluster.play("connect", ray_disconnect=True)


@pytest.mark.full
def test_after_connect_ray_init_on_this_machine_reaches_the_cluster(cluster):
    env = re.search(r"ray list`: \. (\S+)", cluster.play("connect").text)[1]
    driver = "import ray; ray.init(); print('answer', ray.get(ray.remote(lambda: 6 * 7).remote()))"
    assert "answer 42" in run(["sh", "-c", f'. {env} && python -c "{driver}"'], timeout=180).output
    cluster.play("connect", ray_disconnect=True)
