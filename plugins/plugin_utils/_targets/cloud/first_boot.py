"""A head keeps no turns until it answers SSH. So a run that has not made it waits for it, and changes nothing."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleConnectionFailure

from ..._ansible.action import Action

# A head that is older and does not answer may be what the run is meant to repair.
BOOT_SECONDS = 300
# The run that has made a head takes its turn within this time of the first login.
HEAD_START_SECONDS = 12


def seconds_left(head: Mapping[str, Any]) -> float:
    """How long this host may still need for its first boot. It is over once this controller has reached a VM."""
    if not head.get("rayfleet_created"):
        return 0
    created = datetime.fromisoformat(head["rayfleet_created"]).timestamp()
    with contextlib.suppress(FileNotFoundError):
        if Path(head["rayfleet_cloud"]["state_dir"], "known_hosts").stat().st_mtime > created:
            return 0
    return max(BOOT_SECONDS - abs(time.time() - created), 0)


def await_login(action: Action, seconds: float, denied_seconds: float) -> str | None:
    """Return what still keeps the controller out, if anything. sshd can listen before the account has been made."""
    began = time.monotonic()
    deadline = began + seconds
    while True:
        try:
            done = action._low_level_execute_command("sudo -n true", sudoable=False)
            if done["rc"] == 0:
                return None
            problem = str(done["stderr"] or done["stdout"])
        except AnsibleConnectionFailure as error:
            problem = str(error)
        if "Permission denied" in problem or "sudo" in problem:
            deadline = min(deadline, time.monotonic() + denied_seconds)
        if "Host key verification failed" in problem or time.monotonic() > deadline:
            return problem.strip()
        time.sleep(0.3 if time.monotonic() - began < 30 else 1)
