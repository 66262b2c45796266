"""What `submit` sends to the head: for a project of one file, for 10,000, and for those again with one changed."""

from __future__ import annotations

import json
import os
import random
from pathlib import Path

from lab import api

from . import contenders
from .cases import CHANGED_KB, ONE_FILE, SECOND, Case
from .on_hosts import fresh_hosts
from .trial import Trial

_FILES = 10_000


def _received_kb() -> float:
    """By the head, on all its links but loopback. No worker has a task, so nearly all is the controller's."""
    rows = (line.split() for line in Path(f"/proc/{api.hosts()['head']['pid']}/net/dev").read_text().splitlines()[2:])
    return sum(int(row[1]) for row in rows if row[0] != "lo:") / 1000


def measure(case: Case, contender: str, trial: Trial) -> dict[str, float]:
    inventory = os.environ["LAB_INVENTORY"]
    if "head" not in api.hosts():
        fresh_hosts(case)
        contenders.rayfleet(trial, inventory).finish()
    project, content = trial.home / "project", random.Random(0).randbytes
    for number in range(1 if contender == ONE_FILE else _FILES):
        path = project / str(number % 100) / f"{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content(CHANGED_KB * 1000))
    job = {"ray_entrypoint": "true", "ray_working_dir": str(project), "ray_detach": True}
    command = ("ansible-playbook", "playbooks/submit.yml", "-i", inventory, "-e", json.dumps(job))
    if contender == SECOND:
        trial.start(*command).finish()
        (project / "0/0.py").write_bytes(content(CHANGED_KB * 1000))
    trial.close_connections()
    before = _received_kb()
    seconds = trial.start(*command).finish()
    return {"exit_s": seconds, "sent_kb": _received_kb() - before}
