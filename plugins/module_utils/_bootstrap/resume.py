"""Lets a worker that configures itself carry on after a reboot, though Azure runs its boot script only once."""

from __future__ import annotations

import fcntl
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NoReturn
from urllib.parse import urlsplit

from .._core.boot_script import boot_script
from .._system import units
from .._system.changes import Changes
from .._system.layout import UNITS
from .._system.system import run
from .._system.units import Unit


def _names(join: Mapping[str, str]) -> tuple[str, Path]:
    return f"rayfleet-{join['cluster']}-resume.service", Path("/etc/rayfleet", join["cluster"], "resume-key.py")


def lock(join: Mapping[str, str]) -> None:
    """GCP runs the boot script at each boot, and so does the resume unit. The lock lasts as long as this process."""
    fcntl.flock(os.open(f"/run/rayfleet-{join['cluster']}-join.lock", os.O_WRONLY | os.O_CREAT, 0o600), fcntl.LOCK_EX)


def reboot(join: Mapping[str, str], reason: str) -> NoReturn:
    name, script = _names(join)
    unit = Unit(Description=f"Go on joining the Ray cluster {join['cluster']} after a reboot")
    unit.wants("network-online.target").add("Service", ExecStart=f"{sys.executable} {script}")
    unit.add("Service", "Setup commands may leave daemons.", KillMode="process")
    unit.add("Service", EnvironmentFile="-/etc/environment", StandardOutput="journal+console")
    unit.add("Install", WantedBy="multi-user.target")
    head = str(urlsplit(join["url"]).hostname)
    Changes().write(script, boot_script(join["cluster"], join["pool"], head, join["key"]), 0o600)
    units.install(name, unit, Changes())
    print(f"rayfleet: rebooting, since {reason}", file=sys.stderr, flush=True)
    run(["systemctl", "reboot", "--no-block"], "Cannot reboot")
    sys.exit()


def finish(join: Mapping[str, str]) -> None:
    """Remove the resume unit by its files, since systemctl would stop this very process."""
    unit, script = _names(join)
    for path in (UNITS / "multi-user.target.wants" / unit, UNITS / unit, script):
        path.unlink(missing_ok=True)
