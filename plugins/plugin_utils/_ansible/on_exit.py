"""Runs one command on a task's host when the playbook has ended, however it ends: failed, interrupted or killed."""

from __future__ import annotations

import contextlib
import itertools
import os
import platform
import time
from typing import Any

from ansible.utils.display import Display

from ...module_utils._core.versions import fingerprint


def run_id() -> str:
    """The same in every task of one ansible-playbook."""
    return fingerprint([platform.node(), os.getppid()])


def run(action: Any, command: str, meanwhile: str = "") -> None:
    """No play can do this: once every host of one has failed, Ansible starts no other. It is tried once, in silence.

    `meanwhile` is run every two minutes until then.
    """
    playbook = os.getppid()
    if child := os.fork():
        os.waitpid(child, 0)
        return
    try:
        os.setsid()
        if os.fork():
            return
        # Whoever reads the playbook's output waits for every process that holds it open.
        nowhere = os.open(os.devnull, os.O_RDWR)
        for name in os.listdir("/dev/fd"):
            with contextlib.suppress(OSError):
                os.dup2(nowhere, int(name))
        Display().verbosity = 0
        with contextlib.suppress(ProcessLookupError):
            for tick in itertools.count(1):
                os.kill(playbook, 0)
                time.sleep(0.5)
                if meanwhile and tick % 240 == 0:
                    with contextlib.suppress(Exception):
                        action._low_level_execute_command(meanwhile)
        action._low_level_execute_command(command)
    finally:
        os._exit(0)
