"""Copies between a worker's own disk and the head's: through the shared folder, and with scp."""

from __future__ import annotations

import os
import time
from pathlib import Path

from lab import USER, api

from .cases import SCP, Case
from .on_hosts import fresh_hosts
from .trial import Trial

_FOLDER, _OWN = "/srv/rayfleet/ray/shared", "/var/tmp/own"
_FILES = f"""
import os
os.makedirs("{_OWN}/small")
with open("{_OWN}/large", "wb") as file:
    file.write(os.urandom(2**20) * 512)
for number in range(10_000):
    with open(f"{_OWN}/small/{{number}}", "wb") as file:
        file.write(os.urandom(1024))
"""


def _prepare(case: Case, trial: Trial) -> None:
    fresh_hosts(case)
    inventory = os.environ["LAB_INVENTORY"]
    trial.start("ansible-playbook", "site.yml", "-i", inventory, "-e", "ray_shared_storage=true").finish()
    api.execute("worker1", ["python3", "-c", _FILES])
    api.execute("worker1", "install -m 600 /dev/stdin /root/key", input=Path(os.environ["LAB_SSH_KEY"]).read_text())


def _seconds(command: str) -> float:
    began = time.monotonic()
    api.execute("worker1", command)
    return time.monotonic() - began


def measure(case: Case, contender: str, trial: Trial) -> dict[str, float]:
    if "head" not in api.hosts():
        _prepare(case, trial)
    copy, there, at = "cp -r", _FOLDER, _FOLDER
    if contender == SCP:
        copy, there = "scp -qr -i /root/key -oStrictHostKeyChecking=no", f"/home/{USER}"
        at = f"{USER}@{api.hosts()['head']['address']}:{there}"
    figures = {}
    for name in ("large", "small"):
        figures[f"{name}_write_s"] = _seconds(f"{copy} {_OWN}/{name} {at}/")
        figures[f"{name}_read_s"] = _seconds(f"{copy} {at}/{name} {_OWN}/back")
        api.execute("worker1", f"diff -rq {_OWN}/{name} {_OWN}/back && rm -r {_OWN}/back")
        api.execute("head", f"rm -r {there}/{name}")
    return figures
