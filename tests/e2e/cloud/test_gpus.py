"""tests/lab/run --cloud azure --baked -- pytest tests/e2e/cloud/test_gpus.py

A worker that configures itself installs a driver, reboots, and takes the user's code from the head.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import yaml
from git_server import TOKEN, Repository, git
from lab import BRIDGE_ADDRESS, api, nvidia
from lab.clouds.control import connect
from ssh_cluster import run, sh, until

HOME = "/var/lib/rayfleet/lab/home"
STATE = "cat /var/lib/rayfleet/lab/launcher.json || true"


def workers():
    return [name for name, host in api.hosts().items() if name != "lab-head" and host["pid"]]


def has_booted(host):
    return api.execute(host, "test -e /run/systemd/private", check=False).returncode == 0


def test_a_worker_carries_on_after_its_drivers_reboot_and_gets_the_heads_code(tmp_path):
    nvidia.publish()
    weights, path = tmp_path / "weights", tmp_path / "lab.rayfleet.yml"
    weights.write_bytes(os.urandom(9 * 2**20))
    with Repository(tmp_path, BRIDGE_ADDRESS) as repository, ThreadPoolExecutor() as pool:
        first = repository.commit(model="one")
        file = yaml.safe_load(Path(os.environ["LAB_INVENTORY"]).read_text())
        own = {"ray_git_repos": [repository.url], "ray_file_mounts": {"/srv/weights": str(weights)}}
        file["pools"] = {"gpu": {"count": 1, "vars": own}}
        file["vars"] |= {**nvidia.VARIABLES, "ray_git_tokens": {repository.host: TOKEN}, "ray_autoscaler": False}
        path.write_text(yaml.safe_dump(file))

        # The head offers its workers nothing before it knows the commit, which leaves time to plug the GPU in.
        repository.open.clear()
        up = pool.submit(run, ["ansible-playbook", "site.yml", "-i", path])
        try:
            (worker,) = until(lambda: up.result() if up.done() else workers())
            until(lambda: has_booted(worker))
            nvidia.plug(worker, [nvidia.T4], console=True)
            boot = sh(worker, "cat /proc/sys/kernel/random/boot_id")
        finally:
            repository.open.set()
        up.result()
        assert sh(worker, "cat /proc/sys/kernel/random/boot_id") != boot
        assert sh(worker, "nvidia-smi -L").startswith("GPU 0")
        assert sh(worker, f"cat {HOME}/project/.git/HEAD") == first
        assert sh(worker, "sha256sum < /srv/weights") == run(["sha256sum"], stdin=weights.open("rb")).output.strip()
        until(lambda: not sh(worker, "find /etc -name '*resume*' -path '*rayfleet*'"))
        assert api.hosts()[worker]["address"] not in repository.callers
        assert run(["ansible-playbook", "site.yml", "-i", path]).changed == set()

        second = repository.commit(model="two")
        run(["ansible-playbook", "site.yml", "-i", path])
        assert sh(worker, f"cat {HOME}/project/.git/HEAD") == second

        # As a worker that comes much later: the origin has dropped the commit, and no controller runs.
        git(repository.folder, "reset", "--hard", first)
        sh(worker, f"systemctl disable --now ray-lab; rm -r {HOME}/project /srv/weights")
        sh(worker, "/var/lib/cloud/instance/scripts/part-001")
        assert sh(worker, f"cat {HOME}/project/.git/HEAD") == second
        assert '"running"' in sh(worker, STATE)
    run(["ansible-playbook", "playbooks/down.yml", "-i", path])
    assert connect().resources() == []
