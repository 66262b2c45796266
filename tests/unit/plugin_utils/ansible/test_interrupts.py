"""Ctrl-C for a real ansible-playbook, at the moment when one of our actions holds the lock of Ansible's queue."""

import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[4]
ACTION = """
import os, signal, time
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._ansible.action import Action

class Interrupted(Action):
    _module = "ray_pools"

    def work(self, args):
        pipe = self._display._final_q._writer
        send = pipe.send_bytes

        def send_and_interrupt(data):
            send(data)
            os.kill(os.getppid(), signal.SIGINT)
            time.sleep(0.3)

        pipe.send_bytes = send_and_interrupt
        self._display.display("a line of the log")
        time.sleep(600)

ActionModule = Interrupted
"""


def test_ctrl_c_ends_the_playbook_while_an_action_shows_a_line(tmp_path):
    (tmp_path / "action_plugins").mkdir()
    (tmp_path / "action_plugins/interrupted.py").write_text(ACTION)
    (tmp_path / "play.yml").write_text("[{hosts: localhost, gather_facts: false, tasks: [interrupted: {}]}]")
    done = subprocess.run(
        [Path(sys.executable).with_name("ansible-playbook"), tmp_path / "play.yml"],
        cwd=ROOT,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=40,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert "a line of the log" in done.stdout and "User interrupted execution" in done.stderr
