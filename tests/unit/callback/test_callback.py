"""The callback in a real ansible-playbook, on a play that stops before it would start Ray."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
PLAY = """
- hosts: ray_head
  gather_facts: false
  vars:
    password: hunter2-hunter2
    ray_env_vars: {KEY: "{{ password }}"}
    ray_port: 26379
    ray_dashboard_port: 28265
    ray_client_port: 28266
  tasks:
    - import_role: {name: rayfleet.cluster.ray_env}
    - name: Log in with {{ password }}
      command: sleep 0.5
    - rayfleet.cluster.ray_service: {settings: "{{ __ray.settings }}"}
    - import_role: {name: rayfleet.cluster.ray_node}
"""


def test_a_failed_run_keeps_ansibles_output_and_leaves_a_private_timeline_without_secrets(tmp_path):
    (tmp_path / "play.yml").write_text(PLAY)
    state = tmp_path / "state"
    state.mkdir()
    for day in range(10, 30):
        (state / f"timeline-200001{day}T000000Z.html").touch()
    command = [Path(sys.executable).with_name("ansible-playbook"), tmp_path / "play.yml", f"-eray_state_dir={state}"]
    env = {**os.environ, "ANSIBLE_CALLBACKS_ENABLED": "rayfleet.cluster.progress"}
    done = subprocess.run(command, cwd=ROOT, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)

    assert done.returncode == 2 and "WARNING" not in done.stderr, done.stdout + done.stderr
    before, _, summary = done.stdout.partition("PLAY RECAP")
    assert "fatal: [localhost]" in before and "  start: Ray\n" in before
    assert "Cluster ray: failed after" in summary and "Failed    localhost (start)" in summary
    assert summary.splitlines()[-1].startswith("Error: ")
    oldest, *others, newest = sorted(state.glob("timeline-*"))
    assert (oldest.name, len(others)) == ("timeline-20000111T000000Z.html", 18)
    assert f"Timeline  {newest}" in summary and newest.stat().st_mode & 0o777 == 0o600
    page = newest.read_text()
    assert "bar start failed" in page and ": command" in page and "hunter2" not in page


def test_a_pipe_gets_each_line_at_once_and_an_interrupted_run_leaves_its_timeline(tmp_path):
    (tmp_path / "play.yml").write_text(PLAY)
    variables = [f"-eray_state_dir={tmp_path}/state", f"-eray_setup_commands='touch {tmp_path}/busy; sleep 20'"]
    command = [Path(sys.executable).with_name("ansible-playbook"), tmp_path / "play.yml", *variables]
    env = {**os.environ, "PYTHONUNBUFFERED": "", "RAYFLEET_TIMELINE": str(tmp_path / "ci/run.html")}
    env["ANSIBLE_CALLBACKS_ENABLED"] = "rayfleet.cluster.progress"
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(
        command, cwd=ROOT, env=env, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), **options
    ) as run:
        assert any(line.startswith("rayfleet") and "  install: " in line for line in run.stdout)
        while not (tmp_path / "busy").exists() and run.poll() is None:
            time.sleep(0.05)
        run.send_signal(signal.SIGINT)
        assert "Cluster ray: interrupted after" in run.stdout.read()
    assert "interrupted after" in (tmp_path / "ci/run.html").read_text()
