"""`ray up` files that rely on what their hosts have, or on a uv project. It needs three baked hosts."""

import json
import os

import pytest
import yaml
from lab import api
from ssh_cluster import run, sh

SMALL = "--num-cpus=1 --object-store-memory=100000000"
PROFILE = "echo Welcome; export COLOUR=green SESSION=$$"
OWN_PACKAGE = "mkdir -p {0} && echo 'NAME = \"mine\"' > {0}/mine.py"
USER_SITE = "~/.local/lib/python3.11/site-packages"
BAKED_SITE = "/opt/ray/lib/python3.11/site-packages"
JOB = """
import os, ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy as On

@ray.remote(num_cpus=0)
def look():
    import humanize, mine
    return mine.NAME, os.environ.get("COLOUR")

ray.init()
nodes = [node["NodeID"] for node in ray.nodes() if node["Alive"]]
print("found", ray.get([look.options(scheduling_strategy=On(node, False)).remote() for node in nodes], timeout=90))
"""


def as_lab(host, script):
    api.execute(host, ["su", "lab", "-c", script])


@pytest.fixture
def play(tmp_path):
    (tmp_path / "job.py").write_text(JOB)

    def play(playbook, content, *arguments, **variables):
        head, *workers = (api.hosts()[name]["address"] for name in content["hosts"])
        runner = content.get("runner", "")
        file = {
            "provider": {"type": "local", "head_ip": head, "worker_ips": workers},
            "auth": {"ssh_user": "lab", "ssh_private_key": os.environ["LAB_SSH_KEY"]},
            "file_mounts": {"~/app": str(tmp_path)},
            "setup_commands": content["setup"],
            "head_start_ray_commands": [f"{runner} ray stop", f"{runner} ray start --head {SMALL}"],
            "worker_start_ray_commands": [f"{runner} ray start --address=$RAY_HEAD_IP:6379 {SMALL}"],
        }
        (path := tmp_path.with_suffix(".yaml")).write_text(yaml.safe_dump(file))
        variables["ansible_ssh_extra_args"] = f"-o UserKnownHostsFile={os.environ['LAB_KNOWN_HOSTS']}"
        return run(
            ["ansible-playbook", f"playbooks/{playbook}.yml", "-i", path, "-e", json.dumps(variables), *arguments]
        )

    return play


def test_ray_runs_with_the_python_and_variables_of_each_login_shell(play):
    """The head's Ray is in a virtual environment, worker1's is the account's own, and worker2 has none."""
    file = {"hosts": ["head", "worker1", "worker2"], "setup": ["sudo pip3 install humanize"]}
    sh("head", OWN_PACKAGE.format(BAKED_SITE))
    as_lab("head", "echo 'source /opt/ray/bin/activate' >> ~/.bashrc")
    for host in ("worker1", "worker2"):
        as_lab(host, OWN_PACKAGE.format(USER_SITE))
    as_lab("worker1", f"cp -rs {BAKED_SITE}/* {USER_SITE} && mkdir ~/.local/bin")
    as_lab("worker1", "sed '1c#!/usr/bin/python3' /opt/ray/bin/ray > ~/.local/bin/ray && chmod +x ~/.local/bin/ray")
    for host in file["hosts"]:
        as_lab(host, f"echo '{PROFILE}' >> ~/.bashrc")
    before = sh("worker2", "find /home/lab/.local /usr/local -type f -not -name '*.pyc'")

    play("up", file, "--check")
    play("up", file)
    assert play("up", file).changed == set()
    assert f"found {[('mine', 'green')] * 3}" in play("submit", file, ray_entrypoint="python ~/app/job.py").text
    play("down", file)
    assert sh("worker2", "find /home/lab/.local /usr/local -type f -not -name '*.pyc'") == before
    assert sh("worker2", "ls -A /opt/rayfleet 2>/dev/null || true") == ""


def test_uv_run_gives_ray_the_project_and_its_packages(play, tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/mine.py").write_text("NAME = 'project'")
    (tmp_path / "pyproject.toml").write_text(f"""
[project]
name = "mine"
version = "1"
requires-python = "==3.11.*"
dependencies = ["ray", "humanize"]

[build-system]
requires = ["setuptools"]
build-backend = "setuptools.build_meta"

[tool.uv]
index-url = "{os.environ["LAB_PIP_INDEX"]}"
environments = ["sys_platform == 'linux'"]
""")
    file = {"hosts": ["worker2"], "setup": ["cd ~/app && uv sync"], "runner": "cd ~/app && uv run"}
    play("up", file)
    assert "found [('project', None)]" in play("submit", file, ray_entrypoint="python ~/app/job.py").text
    play("down", file)
