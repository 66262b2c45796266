"""The command with the real Ansible, in a folder of its own, on runs that start no cluster."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
RAY_UP = "cluster_name: lab\nprovider: {type: local, head_ip: a.example, worker_ips: []}\nauth: {ssh_user: ops}\n"


@pytest.fixture
def rayfleet(tmp_path):
    env = {name: value for name, value in os.environ.items() if not name.startswith("ANSIBLE_")}
    env.update(PYTHONPATH=str(ROOT), HOME=str(tmp_path))

    def run(*words):
        command = [sys.executable, "-m", "rayfleet", *words]
        return subprocess.run(command, cwd=tmp_path, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)

    return run


def test_a_failure_is_only_its_cause_and_fix_and_json_has_them_too(rayfleet):
    rayfleet("init", "local")
    done = rayfleet("up", "-e", "ray_num_cpus=many", "--json")
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1 and line.startswith("Error: ray_num_cpus is 'many'.")
    assert json.loads(done.stdout) == {"ok": False, "changed": False, "error": line[7:], "messages": []}


def test_an_options_text_is_no_template_and_v_gives_ansibles_output(rayfleet, tmp_path):
    (tmp_path / "a {{ 1 + 1 }} é.yaml").write_text(RAY_UP)
    done = rayfleet("convert", "-v", "--src", "a {{ 1 + 1 }} é.yaml", "--dest", "hosts.yml", "--diff")
    assert done.returncode == 0 and "PLAY RECAP" in done.stdout and "+ray_head:" in done.stdout, done


def test_a_stray_word_is_not_run_as_a_playbook(rayfleet):
    rayfleet("init", "local")
    done = rayfleet("submit", "--limit", "localhost", "python", "train.py")
    assert done.returncode == 2 and "submit does not take python." in done.stderr and not done.stdout
