"""GPUs and the user's code on SSH hosts: tests/lab/run --hosts 2 --baked -- pytest tests/e2e/hosts/test_gpus.py

One cluster serves every test, in this order. worker1 has two stand-in GPUs, and a driver that came with its image.
"""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from git_server import TOKEN, Repository
from lab import BRIDGE_ADDRESS, api, nvidia
from ssh_cluster import Cluster, address, alive, close_connections, node_ids, sh, until

HOSTS = ("head", "worker1")
HOME = "/var/lib/rayfleet/ray/home"
BREAK, MEND = f"touch {nvidia.STATE}/broken", f"rm {nvidia.STATE}/broken"


def launcher(host):
    return json.loads(sh(host, "cat /var/lib/rayfleet/ray/launcher.json || echo {}"))


def commits():
    return {sh(host, f"cat {HOME}/project/.git/HEAD") for host in HOSTS}


def reloads():
    return [sh(host, "journalctl --output=cat _PID=1 | grep -c ^Reloading || true") for host in HOSTS]


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    with Repository(tmp_path_factory.mktemp("git"), BRIDGE_ADDRESS) as repository:
        repository.first = repository.commit(model="one")
        yield repository


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, repository):
    folder = tmp_path_factory.mktemp("cluster")
    (folder / "data").mkdir()
    for name in ("table", "scratch.tmp"):
        (folder / "data" / name).write_text("rows")
    cluster = Cluster(
        folder,
        HOSTS,
        ray_git_repos=[repository.url],
        ray_git_tokens={repository.host: TOKEN},
        ray_file_mounts={"/srv/data": str(folder / "data")},
        ray_file_mounts_exclude=["*.tmp"],
        ray_setup_commands=["cd $RAYFLEET_HOME/project; git status; cat model /srv/data/table >> /var/tmp/setup"],
        ray_pre_start_commands=["echo $(id -un) $RAY_HEAD_IP >> /var/tmp/starts"],
        **nvidia.VARIABLES,
    )
    nvidia.plug("worker1", [nvidia.T4, nvidia.T4], driver=True)
    sh("worker1", BREAK)
    with ThreadPoolExecutor() as pool:
        run = pool.submit(cluster.up, "-vvv", "--diff")
        until(lambda: run.done() or sh("worker1", "ls /var/lib/rayfleet-driver/.lock || true"))
        cluster.started_early = bool(launcher("worker1"))
        sh("worker1", MEND)
        cluster.first = run.result()
    return cluster


def test_a_driver_that_comes_late_is_waited_for_and_kept(cluster):
    assert not cluster.started_early
    assert len(alive()) == 2
    assert sh("worker1", "ls /etc/apt/sources.list.d /var/lib/rayfleet-driver | grep -v : || true") == ""


def test_every_node_has_the_code_before_its_setup_commands(cluster, repository):
    assert commits() == {repository.first}
    for host in HOSTS:
        assert sh(host, "cat /var/tmp/setup; ls /srv/data") == "onerowstable"
        assert sh(host, f"stat -c %U {HOME}/project/model /srv/data/table").split() == ["ray-ray"] * 2
        assert sh(host, "cat /var/tmp/starts") == f"ray-ray {address('head')}"


def test_the_token_is_in_no_output_and_no_file(cluster):
    assert TOKEN not in cluster.first.output
    assert sh("worker1", f"grep -rls {TOKEN} /etc /home /root /opt/rayfleet /var/lib/rayfleet /var/log || true") == ""


def test_an_unchanged_rerun_reloads_no_systemd_and_asks_no_worker(cluster, repository):
    before = reloads()
    repository.callers.clear()
    assert cluster.up().changed == set()
    assert reloads() == before
    sh("head", "systemctl daemon-reload")
    assert reloads() != before
    assert set(repository.callers) == {address("head")}


@pytest.mark.full
def test_new_code_restarts_nothing(cluster, repository):
    before, second = node_ids(), repository.commit(model="two")
    (cluster.path.parent / "data/table").rename(cluster.path.parent / "data/newer")
    cluster.up()
    assert commits() == {second}
    assert sh("worker1", "cat /var/tmp/setup; ls /srv/data") == "onerowsnewer"
    assert node_ids() == before


@pytest.mark.full
def test_a_run_without_the_head_keeps_the_heads_commit(cluster, repository):
    before = commits()
    repository.commit(model="three")
    sh("worker1", f"rm -r {HOME}/project")
    cluster.up("--limit", "worker1")
    assert commits() == before


def test_after_a_reboot_ray_waits_for_the_driver_and_a_run_names_the_host(cluster):
    sh("worker1", BREAK)
    api.reboot("worker1")
    close_connections()
    until(lambda: launcher("worker1").get("state") == "preparing")
    assert "nvidia-smi shows 0 of 2 GPUs" in launcher("worker1")["error"]
    failed = cluster.up(ray_driver_timeout=1, ok=False).text
    assert "fatal: [worker1]" in failed
    assert "did not come up within ray_driver_timeout, 1 s" in failed
    assert "communicate with the NVIDIA driver" in failed
    assert sh("worker1", "pgrep raylet; wc -l < /var/tmp/starts") == "1"

    sh("worker1", MEND)
    until(lambda: launcher("worker1")["state"] == "running")
    assert sh("worker1", "wc -l < /var/tmp/starts") == "2"


@pytest.mark.full
def test_a_failing_pre_start_command_is_shown_in_its_own_words(cluster):
    cluster.hosts["worker1"] = {"ray_pre_start_commands": ["true", "echo no scratch disk; exit 3"]}
    failed = cluster.up(ok=False).text
    cluster.hosts["worker1"] = {}
    assert "ray_pre_start_commands[1] exited with 3 no scratch disk" in failed


@pytest.mark.full
def test_a_running_node_gets_a_driver_only_when_it_offers_gpus_and_is_not_rebooted_unasked(cluster):
    nvidia.publish()
    nvidia.plug("head", [nvidia.P100], console=True)
    cluster.up(ray_num_gpus=0)
    assert sh("head", "command -v nvidia-smi || true") == ""
    assert "install NVIDIA's driver 580 with proprietary modules" in cluster.up("--check", "--diff").text
    assert sh("head", "command -v nvidia-smi || true") == ""

    before = node_ids()
    assert "Set ray_driver_reboot to true" in cluster.up(ok=False).text
    assert node_ids() == before
    cluster.up(ray_driver_reboot=True)
    assert sh("head", "cat /usr/lib/nvidia.ko") == "nvidia-kernel-dkms 580.178.04-1"
    assert len(alive()) == 2


def test_down_removes_the_code_but_for_what_was_edited(cluster):
    sh("worker1", f"echo mine > {HOME}/project/model; echo mine > $(ls /srv/data/*)")
    cluster.play("down")
    assert sh("head", "ls -d /srv/data /opt/rayfleet /var/lib/rayfleet || true") == ""
    assert sh("worker1", f"cat {HOME}/project/model /srv/data/*").split() == ["mine", "mine"]
