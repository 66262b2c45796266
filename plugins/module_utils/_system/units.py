"""systemd units. They hold checked names and our own paths, and none of the user's text."""

from __future__ import annotations

import os
from pathlib import Path

from .changes import Changes
from .layout import SIGNATURE, SYSTEM, UNITS, Layout, Manager
from .system import HostError


def ray_unit(layout: Layout, user: str, python: str, drain_seconds: int) -> str:
    start = f"""User={user}
StateDirectory=rayfleet/{layout.data.name}
StateDirectoryMode=0700
ExecStart="{python.replace("%", "%%")}" -IBS {layout.launcher} {layout.config}"""
    return node_unit(layout, SYSTEM, start, drain_seconds)


def node_unit(layout: Layout, manager: Manager, start: str, drain_seconds: int) -> str:
    return f"""{SIGNATURE}
[Unit]
Description=Ray node of the cluster {layout.name}
Wants=network-online.target
After=network-online.target remote-fs.target
StartLimitIntervalSec=0

[Service]
{start}
SyslogIdentifier=ray-{layout.name}
Restart=always
RestartSec=1
# Only the launcher gets SIGTERM, so that Ray can drain.
KillMode=mixed
TimeoutStopSec={drain_seconds + 20}
# One task that runs out of memory must not end the node.
OOMPolicy=continue
LimitNOFILE=65536
LimitMEMLOCK=infinity
TasksMax=infinity

[Install]
WantedBy={manager.target}
"""


def show(unit: str, manager: Manager = SYSTEM) -> dict[str, str]:
    fields = "--property=ActiveState,NeedDaemonReload,FragmentPath"
    lines = manager.ctl("show", fields, unit, failure="systemd does not answer").stdout.splitlines()
    return dict(line.split("=", 1) for line in lines)


def is_ours(path: Path) -> bool:
    return path.is_file() and path.read_text(errors="replace").startswith(SIGNATURE)


def require_ours(unit: str, manager: Manager = SYSTEM) -> None:
    if not is_ours(manager.folder / unit) and os.path.exists(show(unit, manager)["FragmentPath"]):
        raise HostError(f"{unit} exists, and rayfleet did not write it. Remove it, or choose another ray_cluster_name.")


def install(unit: str, text: str, changes: Changes, manager: Manager = SYSTEM) -> None:
    """Write and enable a unit. systemd is reloaded only when it must be, since that can cost containers their GPUs."""
    path = manager.folder / unit
    # systemd makes up a slice that has no file, and so may know one that we have just written.
    is_new = not path.exists() and not unit.endswith(".slice")
    changes.write(path, text)
    if manager.links:
        link = manager.links / unit
        if not link.exists() and changes.note(f"link {link}"):
            changes.folder(manager.links)
            link.unlink(missing_ok=True)
            link.symlink_to(path)
            manager.ctl("daemon-reload", failure="systemd does not reload")
    elif "[Install]" in text and not any(UNITS.glob(f"*.target.wants/{unit}")) and changes.note(f"enable {unit}"):
        # With --root, systemctl makes the links itself. systemd reads a new unit when it is first started.
        manager.ctl("--root=/", "enable", unit, failure=f"Cannot enable {unit}")
    if not is_new and _is_outdated(unit, manager) and changes.note("reload systemd"):
        manager.ctl("daemon-reload", failure="systemd does not reload")


def _is_outdated(unit: str, manager: Manager) -> bool:
    known = show(unit, manager)
    return known["NeedDaemonReload"] == "yes" or (unit.endswith(".slice") and not known["FragmentPath"])


def keep_running(unit: str, text: str, stale: bool, changes: Changes, manager: Manager = SYSTEM) -> None:
    """Install a unit and have it run. It is restarted if its text has changed, or its other files are `stale`."""
    path = manager.folder / unit
    stale = stale or not path.exists() or path.read_text() != text
    install(unit, text, changes, manager)
    if (stale or show(unit, manager)["ActiveState"] != "active") and changes.note(f"start {unit}"):
        manager.ctl("restart", unit, failure=f"Cannot start {unit}")


def remove(unit: str, changes: Changes, manager: Manager = SYSTEM, stop: bool = True) -> None:
    if not is_ours(manager.folder / unit):
        return
    if not changes.check:
        if manager.links:
            if stop and (manager.links / unit).exists():
                manager.ctl("stop", unit, failure=f"Cannot stop {unit}")
            (manager.links / unit).unlink(missing_ok=True)
        else:
            manager.ctl("disable", "--no-reload", *["--now"] * stop, unit, failure=f"Cannot stop {unit}")
        manager.ctl("reset-failed", unit)
    changes.remove(manager.folder / unit)
    if not changes.check:
        manager.ctl("daemon-reload", failure="systemd does not reload")
