"""A node's logs, and the secrets that the controller must take out of them."""

from __future__ import annotations

import base64
import contextlib
import io
import os
import re
import stat
import time
import zipfile
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from .._core.settings import LayoutSettings, RunSettings
from .._launcher.config import read_json
from .._ray import job_secrets
from .._ray.dashboard import Dashboard
from .._system import tail
from .._system.changes import to_json
from .._system.layout import Layout
from .._system.system import HostError, run
from . import secrets

# By name, so that a file that a later feature keeps there is not sent by accident.
_SETTINGS = ("node.json", "members.json", "firewall.json", "claim.json")
# No pattern, which would also fit the units of a cluster whose name goes on from ours.
_SIDE_UNITS = (
    *("autoscaler", "eviction", "expiry", "firewall", "join", "jupyter", "limits", "redis", "resume", "runs"),
    *("meter", "sftp", "shared"),
)
_SYSTEM_LOGS = ("/var/log/cloud-init-output.log",)
_SYSTEM = 'date -u; uname -a; uptime; cat /etc/os-release; free -m; df -h / /dev/shm "$0"; timeout 10 nvidia-smi'
_ALIASES = {"autoscaler": "monitor.log"}
_BACKLOG_BYTES = 16_000


def _secrets(layout: Layout, jobs: list[Any], skipped: Collection[str] = ()) -> dict[str, list[str]]:
    """The `secrets` that this node knows, and the names of the jobs' sets that are among them, but for `skipped`."""
    known, sets = secrets.within([job.get("runtime_env") for job in jobs]), {}
    with contextlib.suppress(HostError):
        sets = job_secrets.read(Dashboard(layout), set(job_secrets.names(jobs)).difference(skipped))
    known += [text for found in sets.values() for text in found]
    for path in filter(Path.is_file, layout.config.glob("*")):
        stored = read_json(str(path)) if path.suffix == ".json" else {path.name: path.read_text(errors="replace")}
        known += secrets.within(stored)
    return {"secrets": sorted(set(known)), "sets_known": sorted(sets)}


def _plain_files(folder: Path) -> Iterator[tuple[Path, os.stat_result]]:
    """No link is followed: jobs may write here, and we may be root."""
    for parent, _, names in os.walk(folder) if folder.resolve() == folder else ():
        for name in names:
            with contextlib.suppress(OSError):
                info = os.lstat(path := Path(parent, name))
                if stat.S_ISREG(info.st_mode) and info.st_size:
                    yield path, info


def shares(sizes: Mapping[Any, int], budget: int) -> dict[Any, int]:
    """Small files go whole, and the large ones share what is left."""
    allowed = {}
    for index, name in enumerate(sorted(sizes, key=sizes.__getitem__)):
        allowed[name] = min(sizes[name], budget // (len(sizes) - index))
        budget -= allowed[name]
    return allowed


def _sessions(layout: Layout) -> Iterator[Path]:
    return (layout.data.resolve() / "tmp").glob("session_2*")


def _files(layout: Layout) -> dict[str, tuple[Path, int]]:
    found = {}
    for session in _sessions(layout):
        for path, info in _plain_files(session / "logs"):
            found[f"{session.name}/{path.relative_to(session / 'logs')}"] = path, info.st_size
    own = [layout.data / "launcher.log", layout.state, *(layout.config / name for name in _SETTINGS)]
    for path in (*own, *map(Path, _SYSTEM_LOGS)):
        if path.is_file() and not path.is_symlink():
            found[path.name] = path, path.stat().st_size
    return found


def _reports(layout: Layout) -> tuple[dict[str, bytes], list[Any]]:
    reports, jobs = {}, []
    if layout.systemd:
        units = ["-u", layout.unit, "-u", "google-startup-scripts.service"]
        units += [f"--unit={layout.side_unit(job)}" for job in _SIDE_UNITS]
        units += [f"--unit={mount['unit']}" for mount in layout.node().get("mounts", ()) if mount.get("unit")]
        reports["journal.log"] = run(["journalctl", "--no-pager", "-qo", "short-iso", "-n", "5000", *units]).stdout
    reports["system.txt"] = run(["sh", "-c", _SYSTEM, layout.data], timeout=30).stdout
    with contextlib.suppress(HostError):
        dashboard = Dashboard(layout)
        jobs = dashboard.request("GET", "/api/jobs/")
        reports["jobs.json"] = to_json({"jobs": [{**job, "runtime_env": None} for job in jobs]})
        reports["nodes.json"] = to_json({"nodes": dashboard.listed("nodes")})
    return {name: text.encode() for name, text in reports.items()}, jobs


def gather(layout: Layout, budget: int) -> dict[str, Any]:
    """The logs as a zip file in base64, not yet masked: one host's log may hold another's secret."""
    reports, jobs = _reports(layout)
    files = _files(layout)
    if not files:
        raise HostError(f"This host has nothing of a cluster named {layout.name}.")
    allowed = shares({name: size for name, (_, size) in files.items()}, budget)
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in reports.items():
            archive.writestr(name, data)
        for name, (path, size) in files.items():
            with contextlib.suppress(OSError):
                cut = allowed[name] < size
                note = b"[rayfleet: the start of this file is left out; see ray_logs_size]\n" * cut
                archive.writestr(name, note + tail.last(path, allowed[name] if cut else size + 2**16))
    used = {session.name: job_secrets.used_in(session) for session in _sessions(layout)}
    return {"archive": base64.b64encode(packed.getvalue()).decode(), "sets_used": used, **_secrets(layout, jobs)}


def of_this_node(settings: RunSettings) -> dict[str, Any]:
    return gather(Layout(settings), settings["logs_size"])


def _jobs(layout: Layout) -> list[Any]:
    """A worker, and a head whose Ray is down, list none."""
    with contextlib.suppress(HostError):
        return list(Dashboard(layout).request("GET", "/api/jobs/"))
    return []


def follow(settings: LayoutSettings, name: str, position: int, sets_known: Collection[str] = ()) -> dict[str, Any]:
    """The next lines of one of Ray's logs. At position 0, its last few.

    The controller masks the `secrets`. It has those of `sets_known` from earlier calls.
    """
    layout = Layout(settings)
    folder = layout.data / "tmp/session_latest/logs"
    path = folder / _ALIASES.get(name, name)
    if not position:
        if not path.is_file():
            names = sorted(entry.name for entry in folder.glob("*") if not re.search("worker-|driver-", entry.name))
            raise HostError(
                f"ray_logs_follow is {name!r}, and {folder} has no {path.name}. It has: {', '.join(names)}."
            )
        position = max(0, path.stat().st_size - len(tail.last(path, _BACKLOG_BYTES)))
    deadline, text = time.monotonic() + tail.WAIT_SECONDS, ""
    while True:
        # A head that restarts has no such file for a while.
        with contextlib.suppress(FileNotFoundError):
            text, position = tail.read(path, position)
        if text or time.monotonic() > deadline:
            hidden = _secrets(layout, _jobs(layout), sets_known) if text else {"secrets": [], "sets_known": []}
            return {"text": text, "position": position, "done": False, **hidden}
        time.sleep(0.25)
