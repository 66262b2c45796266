"""A second Ray driver beside a job, which brings the files that the job's tasks write on workers to the head.

Ray deletes a worker's copy of the code, with all that was written in it, when the last driver that uses it ends. This
driver uses the same working directory, so the copies stay until it has visited them. It visits a worker at the job's
end, and before that whenever the worker falls idle, since the autoscaler may then delete it.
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
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from .._launcher import trees
from . import record, worker_files

FLAG = "--collect"
# Ray gives a job's entrypoint its runtime environment and its id in this variable.
_JOB = "RAY_JOB_CONFIG_JSON_ENV_VAR"
# Ray lists no driver of such a namespace among its jobs.
_NAMESPACE = "_ray_internal_rayfleet"
_READY = b"\n"
_POLL_SECONDS, _IDLE_SECONDS = 5, 10
# A worker counts as busy for a moment after its last task.
_LINGER_SECONDS = 4
_ANSWER_SECONDS, _READ_SECONDS = 20, 120


class Report(NamedTuple):
    """Lines for the job's log. With `incomplete`, a worker is known to have files that the head lacks."""

    lines: Sequence[str] = ()
    incomplete: bool = False


class Worker(NamedTuple):
    id: str
    address: str
    idle_seconds: float
    draining: bool


class Collector:
    """The runner's end. `copy` is Ray's copy of the code on this node, and `code` has that code as it was sent."""

    def __init__(self, program: str, folder: Path, copy: Path, code: Path) -> None:
        self._link: socket.socket | None = None
        if _JOB not in os.environ:
            return
        # The job's own modules must not stand in for those that Ray imports.
        paths = [path for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if Path(path).name != copy.name]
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
                # To run a task, a job has to start a driver as this one does, and then a process for the task.
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(self._process.pid, signal.SIGKILL)
                return Report()
            with contextlib.suppress(OSError, ValueError):
                link.shutdown(socket.SHUT_WR)
                return Report(*json.loads(answers.read()))
        return Report(["files that tasks wrote on workers were not collected, since the process for that has ended."])


class Cluster:
    """What the visits need of Ray."""

    def __init__(self, job: dict[str, Any]) -> None:
        import ray

        wanted = {"working_dir": job["runtime_env"]["working_dir"]}
        ray.init(namespace=_NAMESPACE, runtime_env=wanted, log_to_driver=False)
        self._ray: Any = ray
        for module in (trees, record, worker_files):
            self._ray.cloudpickle.register_pickle_by_value(module)
        self._gcs, self._job = self._ray._private.worker.global_worker.gcs_client, job["metadata"]["job_submission_id"]
        # Without events, a visit does not count as the job's use of a worker that is later lost.
        options = {"num_cpus": 0, "max_retries": 0, "enable_task_events": False}
        self._task = self._ray.remote(**options)(lambda function, *arguments: function(*arguments))
        self.own_id: str = self._ray.get_runtime_context().get_node_id()

    def workers(self) -> list[Worker]:
        from ray.autoscaler.v2.sdk import get_cluster_resource_state

        found = []
        for node in get_cluster_resource_state(self._gcs).node_states:
            status = self._ray.core.generated.autoscaler_pb2.NodeStatus.Name(node.status)
            if status != "DEAD":
                idle = node.idle_duration_ms / 1000
                found.append(Worker(node.node_id.hex(), node.node_ip_address, idle, status == "DRAINING"))
        return found

    def drivers(self) -> list[str]:
        """Ray's ids of the drivers that the job has started."""
        skipped = {"skip_submission_job_info_field": True, "skip_is_running_tasks_field": True}
        return [each.hex() for each in self._gcs.get_all_job_info(job_or_submission_id=self._job, **skipped)]

    def has_run(self, drivers: Sequence[str], worker: Worker) -> bool:
        """Each process that runs a driver's tasks has a log with that driver's id in its name. In doubt one has."""
        from ray.util.state import list_logs

        pattern = f"**/worker-*-{drivers[0]}-*" if len(drivers) == 1 else "**/worker-*"
        try:
            logs = list_logs(node_id=worker.id, glob_filter=pattern, timeout=3)
        except Exception:
            return True
        return any(f"-{driver}-" in name for names in logs.values() for name in names for driver in drivers)

    def start(self, worker: Worker, function: Callable[..., Any], *arguments: Any) -> Any:
        there = self._ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(worker.id, soft=False)
        return self._task.options(scheduling_strategy=there).remote(function, *arguments)

    def result(self, started: Any, seconds: float) -> Any:
        return self._ray.get(started, timeout=seconds)

    def recall(self, key: str) -> float:
        return float(self._gcs.internal_kv_get(key.encode(), _NAMESPACE.encode()) or 0)

    def note(self, key: str, moment: float) -> None:
        self._gcs.internal_kv_put(key.encode(), str(moment).encode(), True, _NAMESPACE.encode())


class Visits:
    """A visit makes a worker busy, which holds the autoscaler back. So only those that have worked get one."""

    def __init__(self, cluster: Cluster, folder: Path, code: Path, clock: Callable[[], float] = time.time) -> None:
        self._cluster, self._folder, self._clock = cluster, folder, clock
        self._code, self._began = worker_files.code_in(code), clock()
        # This node's tasks work in the job's folder, unless other jobs may use the same copy of the code.
        self._skipped = cluster.own_id if code.name.endswith(record.ASIDE) else None
        # By worker: when its last visit began, and what that had to leave there.
        self._visited: dict[str, float] = {}
        self._left: dict[str, tuple[Worker, str]] = {}
        # Those that were at work when they were last seen.
        self._busy: dict[str, Worker] = {}

    def _has_worked(self, worker: Worker) -> bool:
        """Since the last visit. The jobs note their visits in the GCS, or each would take another's for work."""
        active, cluster = self._clock() - worker.idle_seconds, self._cluster
        since = self._visited.get(worker.id, self._began)
        if active <= since:
            return False
        if active > cluster.recall(f"visited {worker.id}") + _LINGER_SECONDS:
            cluster.note(f"worked {worker.id}", active)
        return cluster.recall(f"worked {worker.id}") > since

    def _call(self, worker: Worker, function: Callable[..., Any], *arguments: Any) -> Any:
        return self._cluster.result(self._cluster.start(worker, function, *arguments), _READ_SECONDS)

    def _copy(self, worker: Worker, listing: Any, deadline: float) -> bool:
        """Whether the worker has answered."""
        files = []
        try:
            files = self._cluster.result(listing, max(deadline - time.monotonic(), 1))
            dest = self._folder / worker_files.FOLDER / f"{worker.address}-{worker.id[:6]}"
            left = worker_files.copy(partial(self._call, worker), files, dest, self._folder.parent / record.PRIVATE)
        except Exception as error:
            if not files:
                return False
            left = f"its files could not all be copied to the head ({type(error).__name__})."
        finally:
            self._cluster.note(f"visited {worker.id}", self._clock())
        self._left[worker.id] = worker, left
        return True

    def _visit(self, workers: Sequence[Worker]) -> list[Worker]:
        """Return those that gave no answer. One that is being drained takes no task."""
        asked = [worker for worker in workers if not worker.draining]
        self._visited.update({worker.id: self._clock() for worker in asked})
        listings = [self._cluster.start(worker, worker_files.written, self._code) for worker in asked]
        with ThreadPoolExecutor(8) as pool:
            copy = partial(self._copy, deadline=time.monotonic() + _ANSWER_SECONDS)
            answered = {worker.id for worker, has in zip(asked, pool.map(copy, asked, listings)) if has}
        return [worker for worker in workers if worker.id not in answered]

    def _workers(self) -> list[Worker]:
        return [worker for worker in self._cluster.workers() if worker.id != self._skipped]

    def to_idle_workers(self) -> None:
        idle = []
        for worker in self._workers():
            if worker.idle_seconds < _IDLE_SECONDS:
                self._busy[worker.id] = worker
            else:
                self._busy.pop(worker.id, None)
                idle += [worker] * self._has_worked(worker)
        if idle and self._cluster.drivers():
            self._visit(idle)

    def at_the_end(self) -> Report:
        drivers = self._cluster.drivers()
        workers = self._workers() if drivers else []
        # Ray reports a worker's idle time a second late, so the logs have to tell of the last tasks.
        with ThreadPoolExecutor(32) as pool:
            used = list(pool.map(lambda each: self._has_worked(each) or self._cluster.has_run(drivers, each), workers))
        silent = self._visit([worker for worker, is_used in zip(workers, used) if is_used])
        there = {worker.id for worker in workers}
        silent += [worker for worker in self._busy.values() if drivers and worker.id not in there]
        short = [(worker, why) for worker, why in self._left.values() if why]
        # A worker that was lost during a copy is no failure of the job.
        staying = {worker.id for worker in self._workers() if not worker.draining} if short else set()
        silent += [worker for worker, _ in short if worker.id not in staying]
        left = [f"on the worker {worker.address}, {why}" for worker, why in short if worker.id in staying]
        copied = self._folder / worker_files.FOLDER
        lines = [f"the files that tasks wrote on workers are in {copied}."] * copied.is_dir()
        if lost := ", ".join(sorted({worker.address for worker in silent})):
            lines.append(f"any files that tasks wrote on these workers are missing, as they are going or gone: {lost}.")
        fix = "the job counts as failed. Write large results to a bucket or the shared folder, and scratch to /tmp."
        return Report([*lines, *left, *[fix] * bool(left)], bool(left))


def main(folder: str, code: str) -> None:
    """Standard input is a socket to the runner, which closes it at the job's end, or by being killed."""
    # Ray kills all descendants of a job three seconds after it has told them to stop.
    if os.fork():
        os._exit(0)
    link = socket.socket(fileno=0)
    # A stop waits for this lock, since it kills the runner that would wait for the report.
    held = os.open(folder, os.O_RDONLY)
    try:
        with contextlib.suppress(OSError):
            fcntl.flock(held, fcntl.LOCK_SH)
        cluster = Cluster(json.loads(os.environ.pop(_JOB)))
        # This shows `clear` that the folder is in use.
        os.chdir(folder)
        link.sendall(_READY)
        visits = Visits(cluster, Path(folder), Path(code))
        # These are slow to import, and the job's end should not wait for that.
        for name in ("ray.autoscaler.v2.sdk", "ray.util.state"):
            importlib.import_module(name)
        while not select.select([link], [], [], _POLL_SECONDS)[0]:
            with contextlib.suppress(Exception):
                visits.to_idle_workers()
        report = visits.at_the_end()
    except Exception as error:
        report = Report([f"files that tasks wrote on workers were not collected: {error!r}"])
    os.chdir("/")
    os.close(held)
    with contextlib.suppress(OSError):
        link.sendall(json.dumps(report).encode())
        link.shutdown(socket.SHUT_WR)
