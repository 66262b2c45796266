"""The command with the real Ansible, in a folder of its own, on runs that start no cluster."""

import contextlib
import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
RAY_UP = "cluster_name: lab\nprovider: {type: local, head_ip: a.example, worker_ips: []}\nauth: {ssh_user: ops}\n"
PLAY = """
- hosts: localhost
  gather_facts: false
  tasks:
    - {name: Greet, debug: {msg: [one, two]}}
    - {name: Fail, shell: echo the cause >&2; false}
"""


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


def test_a_missing_inventory_is_named(rayfleet):
    done = rayfleet("down", "-i", "prod.yml")
    assert done.returncode == 2 and "'prod.yml', which does not exist" in done.stderr


def test_a_stray_word_is_not_run_as_a_playbook(rayfleet):
    rayfleet("init", "local")
    done = rayfleet("submit", "--limit", "localhost", "python", "train.py")
    assert done.returncode == 2 and "submit does not take python." in done.stderr and not done.stdout


def test_on_a_terminal_the_live_line_leaves_nothing_behind_and_never_cuts_into_other_output(tmp_path):
    (tmp_path / "play.yml").write_text(PLAY)
    env = {**os.environ, "TERM": "xterm", "NO_COLOR": "1", "ANSIBLE_STDOUT_CALLBACK": "rayfleet.cluster.brief"}
    screen, terminal = pty.openpty()
    command = [Path(sys.executable).with_name("ansible-playbook"), tmp_path / "play.yml"]
    with subprocess.Popen(command, cwd=ROOT, env=env, stdin=subprocess.DEVNULL, stdout=terminal, stderr=terminal):
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError), open(screen, "rb", buffering=0) as reader:
            while more := reader.read(4096):
                shown += more
    assert b"  Greet\r" in shown
    left = [line.rpartition("\r\x1b[K")[2] for line in shown.decode().split("\r\n")]
    assert left[:2] == ["one", "two"] and left[2].startswith("Error: ") and left[3:] == ["the cause", ""]
