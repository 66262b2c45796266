"""Images whose Python or systemd is too old, as on Rocky Linux 8."""

import ast
import json
import socket
import subprocess
import sys
import threading

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._bootstrap import bundle, entry, publish, server
from ansible_collections.rayfleet.cluster.plugins.module_utils._core import boot_script
from ansible_collections.rayfleet.cluster.plugins.module_utils._system import programs
from ansible_collections.rayfleet.cluster.plugins.module_utils._system.changes import Changes
from ansible_collections.rayfleet.cluster.plugins.module_utils._system.system import HostError

KEY = "the-join-key"
# The libraries are loaded first, since some of them look at the version.
AS_PYTHON_36 = (
    "import sys, subprocess, tempfile, urllib.request; sys.version_info = (3, 6, 8); exec(sys.stdin.read(), {})"
)
WORKER = """
import sys
def main(join):
    print(sys.version_info >= (3, 9), join["key"], join["key"] in str(sys.orig_argv))
"""


def program(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


@pytest.fixture
def boot(tmp_path, monkeypatch):
    """Runs the boot script against a real join service. The bundle's worker only prints what it was given."""
    monkeypatch.setattr(sys.modules[bundle.worker.__name__], "__loader__", Printer)
    bundle.install(tmp_path / "bundle.zip", Changes())
    monkeypatch.setattr(sys, "argv", [str(tmp_path / "bundle.zip")])
    listening = socket.create_server(("127.0.0.1", 0))
    monkeypatch.setattr(boot_script, "JOIN_PORT", listening.getsockname()[1])
    script = boot_script.boot_script("old-image", "cpu", "127.0.0.1", KEY)
    with server.Server(listening, {"network": "127.0.0.0/8", "keys": [KEY]}, tmp_path) as head:
        threading.Thread(target=head.serve_forever, args=(0.01,), daemon=True).start()
        yield lambda: subprocess.run(
            [sys.executable, "-c", AS_PYTHON_36],
            input=script,
            env={"PATH": str(tmp_path)},
            capture_output=True,
            text=True,
            timeout=60,
        )
        head.shutdown()


class Printer:
    @staticmethod
    def get_source(name):
        return WORKER


def test_a_worker_moves_to_a_newer_python_and_keeps_the_key_off_its_command_line(boot, tmp_path):
    program(tmp_path / "python3.11", f'exec {sys.executable} "$@"')
    done = boot()
    assert (done.returncode, done.stdout) == (0, f"True {KEY} False\n"), done.stderr


def test_a_worker_with_no_newer_python_tells_the_head_at_once(boot, tmp_path):
    assert boot().returncode == 1
    report = json.loads((tmp_path / "127.0.0.1.json").read_text())
    assert report["state"] == "failed" and "has Python 3.6, and rayfleet needs 3.9" in report["error"]


def test_what_runs_before_that_is_written_for_python_36():
    for text in (programs.source(entry), boot_script.boot_script("ray", "cpu", "10.32.0.2", KEY)):
        assert ast.parse(text, feature_version=(3, 6)) and "__future__" not in text


def test_a_head_whose_systemd_cannot_run_the_join_service_is_refused(tmp_path, monkeypatch):
    program(tmp_path / "systemctl", "echo 'systemd 239 (239-82.el8_10.5)'")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(HostError, match=r"has systemd 239.*needs systemd 247.*head\.image"):
        publish.publish({}, {"pools": {"cpu": {}}}, KEY, {}, {"listed": [], "allowed": []}, Changes(True))
