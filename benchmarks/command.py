"""What the rayfleet command adds to its playbook, and how long its --help takes."""

from __future__ import annotations

import os
import sys

from lab import api

from . import contenders
from .cases import HELP, OURS, PLAYBOOK, Case
from .on_hosts import fresh_hosts
from .trial import Trial


def measure(case: Case, contender: str, trial: Trial) -> dict[str, float]:
    inventory = os.environ["LAB_INVENTORY"]
    if "head" not in api.hosts() and contender != HELP:
        fresh_hosts(case)
        contenders.rayfleet(trial, inventory).finish()
    words = {
        PLAYBOOK: ["ansible-playbook", "playbooks/status.yml", "-i", inventory],
        OURS: [sys.executable, "-m", "rayfleet", "status", "-i", inventory],
        HELP: [sys.executable, "-m", "rayfleet", "--help"],
    }[contender]
    # The first run opens the SSH connection, whose time varies by more than the command adds.
    trial.start(*words).finish()
    command = trial.start(*words)
    return {"exit_s": command.finish(), "controller_cpu_s": command.cpu_seconds}
