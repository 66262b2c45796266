"""A second Ray driver beside a job, which brings the files that the job's tasks write on workers to the head.

Ray deletes a worker's copy of the code, with all that was written in it, when the last driver that uses it ends. This
driver uses the same working directory, so the copies stay until it has visited them.
"""

from __future__ import annotations

import contextlib
import fcntl
import importlib
import json
import os
import select
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

from . import on_worker, record
from .visits import Report, Visits
from .worker_tasks import Cluster

FLAG = "--collect"
# Ray gives a job's entrypoint its runtime environment and its id in this variable.
_JOB = "RAY_JOB_CONFIG_JSON_ENV_VAR"
_READY = b"\n"
# Each poll reads the state of every node from the GCS.
_POLL_SECONDS, _WORKERS_A_SECOND = 1, 200
# The runner drops the job's code within the first time, unless a process works in the job's folder.
_RUNNER_SECONDS, _ACTORS_SECONDS = 3, 30


class Collector:
    """The runner's end. `copy` is Ray's copy of the code on this node, and `code` has that code as it was sent.

    For a job in the home there is no such copy, and `code` is where the job works.
    """

    def __init__(self, program: str, folder: Path, copy: Path | None, code: Path) -> None:
        self._link: socket.socket | None = None
        if _JOB not in os.environ:
            return
        # The job's own modules must not stand in for those that Ray imports.
        paths = os.environ.get("PYTHONPATH", "").split(os.pathsep)
        paths = [path for path in paths if Path(path).name != (copy or code).name]
        self._link, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-B", program, FLAG, str(folder), str(code)],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env={**os.environ, "PYTHONPATH": os.pathsep.join(paths)},
                start_new_session=True,
            )

    def finish(self) -> Report:
        """Once the entrypoint has ended."""
        if not self._link:
            return Report()
        with self._link as link, link.makefile("rb") as answers:
            if not select.select([link], [], [], 0)[0]:
                # To run a task, a job has to import Ray as this driver does, and then connect and disconnect.
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(self._process.pid, signal.SIGKILL)
                return Report()
            with contextlib.suppress(OSError, ValueError):
                link.shutdown(socket.SHUT_WR)
                return Report(*json.loads(answers.read()))
        return Report(["files that tasks wrote on workers were not collected, since the process for that has ended."])


def _visits(cluster: Cluster, folder: Path, code: Path) -> Visits:
    job = record.load(folder.parent, folder.name)
    scope = on_worker.Scope(None if job.in_home else on_worker.code_in(code), job.started)
    return Visits(cluster, folder, scope, code, shares_it=job.in_home or code.name.endswith(record.ASIDE))


def _poll(visits: Visits) -> float:
    """Return the seconds until the next one."""
    with contextlib.suppress(Exception):
        return max(_POLL_SECONDS, visits.poll() / _WORKERS_A_SECOND)
    return _POLL_SECONDS


def _follow_detached_actors(visits: Visits, folder: str) -> None:
    """They go on writing after the job has ended."""
    time.sleep(_RUNNER_SECONDS)
    if not visits.follow_detached_actors():
        return
    os.chdir(folder)
    remain = True
    while remain:
        deadline = time.monotonic() + _ACTORS_SECONDS
        while time.monotonic() < deadline:
            time.sleep(_poll(visits))
        with contextlib.suppress(Exception):
            remain = visits.follow_detached_actors()
    visits.at_the_end()


def main(folder: str, code: str) -> None:
    """Standard input is a socket to the runner, which closes it at the job's end, or by being killed."""
    # Ray kills all descendants of a job three seconds after it has told them to stop.
    if os.fork():
        os._exit(0)
    link, visits = socket.socket(fileno=0), None
    # A stop waits for this lock, since it kills the runner that would wait for the report.
    held = os.open(folder, os.O_RDONLY)
    try:
        with contextlib.suppress(OSError):
            fcntl.flock(held, fcntl.LOCK_SH)
        importlib.import_module("ray")
        link.sendall(_READY)
        cluster = Cluster(json.loads(os.environ.pop(_JOB)))
        # This shows `clear` that the folder is in use.
        os.chdir(folder)
        visits = _visits(cluster, Path(folder), Path(code))
        # These are slow to import, and the job's end should not wait for that.
        for name in ("ray.autoscaler.v2.sdk", "ray.util.state"):
            importlib.import_module(name)
        while not select.select([link], [], [], _poll(visits))[0]:
            pass
        report = visits.at_the_end()
    except Exception as error:
        report = Report([f"files that tasks wrote on workers were not collected: {error!r}"])
    os.chdir("/")
    os.close(held)
    with contextlib.suppress(OSError):
        link.sendall(json.dumps(report).encode())
        link.shutdown(socket.SHUT_WR)
    if visits:
        _follow_detached_actors(visits, folder)
