"""The collection as others get it: from a fresh clone, a tarball or a git URL, and without our ansible.cfg."""

import json
import os
import shutil
import socket
import tempfile
from pathlib import Path

import pytest
from ssh_cluster import ROOT, Cluster, address, alive, run, sh, until

NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a git repository, so that uncommitted work is tested too."""
    folder = tmp_path_factory.mktemp("repository")
    names = run(["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]).output.split("\0")
    for name in filter(lambda name: name and os.path.lexists(ROOT / name), names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name, follow_symlinks=False)
    git = "git init -q && git add -A && git -c user.name=test -c user.email=test@example.com commit -qm test"
    run(["sh", "-c", git], cwd=folder)
    return folder


def test_make_up_needs_no_root_listens_on_loopback_and_down_leaves_no_process(repository):
    with tempfile.TemporaryDirectory() as home, socket.create_server(("169.254.169.254", 80)) as metadata:
        clone = Path(home, "my clone-1.x")
        run(["git", "clone", "-q", repository, clone])
        run(["chown", "-R", "65534:65534", home])
        index = os.environ["LAB_PIP_INDEX"]
        env = {
            "HOME": home,
            "PATH": "/usr/bin:/bin",
            "LANG": "C.UTF-8",
            "PIP_INDEX_URL": index,
            "PIP_CONFIG_FILE": os.devnull,
        }

        def shell(command):
            return run([*NOBODY, "sh", "-c", command], cwd=clone, env=env)

        def processes():
            rows = run(["ps", "-u", "65534", "-o", "stat=,pid=,args="], ok=None).output.splitlines()
            return [row.split(None, 2)[1:] for row in rows if not row.startswith("Z")]

        try:
            assert "[0, 1, 4, 9]" in shell("make up").output
            listeners = [row.split()[3] for row in run(["ss", "-Htlne"]).output.splitlines() if "uid:65534" in row]
            assert len(listeners) > 8
            assert all("127.0.0.1" in listener for listener in listeners)
            driver = "python -c 'import ray; ray.init(); print(\"nodes:\", len(ray.nodes()))'"
            assert "nodes: 1" in shell(f". ~/.rayfleet/ray/env && {driver}").output
            metadata.setblocking(False)
            with pytest.raises(BlockingIOError):
                metadata.accept()
            # Ray outlives a launcher that is killed, and `down` must find it all the same.
            os.kill(next(int(pid) for pid, words in processes() if " -IBS " in words), 9)
        finally:
            shell("make down")
        until(lambda: processes() == [], 5)


@pytest.mark.parametrize("source", ["tarball", "git"])
@pytest.mark.full
def test_the_installed_collection_works_and_names_the_settings_that_slow_it(cluster, repository, tmp_path, source):
    env = {**os.environ, "ANSIBLE_COLLECTIONS_PATH": str(tmp_path / "installed")}
    target = f"git+file://{repository}"
    if source == "tarball":
        run(["ansible-galaxy", "collection", "build", repository], cwd=tmp_path, env=env)
        target = next(tmp_path.glob("*.tar.gz"))
    run(["ansible-galaxy", "collection", "install", target], cwd=tmp_path, env=env)
    variables = "\n".join(f"{name}={json.dumps(value)}" for name, value in cluster.vars.items())
    (tmp_path / "hosts.ini").write_text(
        f"[ray_head]\n{address('head')}\n[ray_workers]\nw ansible_host={address('worker1')}\n[all:vars]\n{variables}\n"
    )
    output = run(["ansible-playbook", "rayfleet.cluster.up", "-i", "hosts.ini", "-f1"], cwd=tmp_path, env=env).text
    assert "2 of 2 nodes ran a task" in output
    assert "forks is 1" in output
    assert "pipelining is off" in output


@pytest.mark.full
def test_the_roles_alone_join_a_head_that_we_did_not_start(cluster, tmp_path):
    token = "a-token-that-somebody-else-made"
    ray = f"/opt/ray/bin/ray start --head --block --port 7000 --node-ip-address {address('head')} --num-cpus 1"
    variables = f"-E RAY_AUTH_MODE=token -E RAY_AUTH_TOKEN={token} -E RAY_USAGE_STATS_ENABLED=0 -E HOME=/root"
    sh(
        "head",
        f"mkdir -p /etc/rayfleet/ray; printf {token} > /etc/rayfleet/ray/token",
    )
    sh("head", "echo {} > /root/ray_bootstrap_config.yaml")
    sh("head", f"systemd-run {variables} {ray} --object-store-memory 100000000")
    until(alive)
    playbook = tmp_path / "theirs.yml"
    playbook.write_text(
        "- hosts: all\n  gather_facts: false\n  roles: [rayfleet.cluster.ray_env, rayfleet.cluster.ray_node]\n"
    )
    workers = Cluster(tmp_path, ["worker1"], ray_head_address=f"{address('head')}:7000")
    command = ["ansible-playbook", playbook, "-i", workers.inventory()]
    assert "its token is not known" in run(command, ok=False).text
    assert "[0, 1, 4, 9]" in run([*command, "-e", f"ray_auth_token={token}"]).text
    assert set(alive()) == {address("head"), address("worker1")}
