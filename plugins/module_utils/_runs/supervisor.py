"""Takes each stored run to its end: submits its job, keeps its log, and submits it again when it was lost.

It may be killed at any point. An attempt is recorded before Ray gets it, so the next supervisor finds it by its id.
"""

from __future__ import annotations

import json
import os
import secrets
import time
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from .._jobs import run_record
from .._jobs.record import REQUEST, RUN_SUCCEEDED, StoreError
from .._jobs.run_record import FAILED, LOST, STOPPED, SUCCEEDED, Attempt, Run
from .._launcher import masks
from .._ray import job_secrets, jobs
from .._ray.dashboard import DashboardClient, NotFound
from .._system.system import HostError
from . import losses, store
from .log_copy import LogCopy, append_line

PAUSE_SECONDS = 0.3
# A run ends when Ray has been away for this long, so that a cloud's workers are not billed for ever.
GIVE_UP_SECONDS = 1800
# A retry waits this long for as many nodes as the first attempt had.
NODES_SECONDS = 120
# When Ray ends, its jobs fail a moment before its launcher reports that.
SETTLE_SECONDS = 1
# A dashboard that has just started may refuse a job that it takes a little later.
REFUSAL_SECONDS = 10
_HEAD, _STOPPED_HEAD = "the head", "the head, which was stopped"
_STOPPED_CODE = 143


class RayState(NamedTuple):
    """`started` tells one start of the head's Ray from the next, and is None while there is no Ray."""

    started: float | None
    takes_jobs: bool


class Site(Protocol):
    """The head that a supervisor runs on."""

    def head(self) -> jobs.Head:
        """Asked for at each step, since the token and the ports may change."""

    def ray(self) -> RayState: ...

    def is_ending(self) -> bool:
        """Whether the head has been given notice, or is meant to stay stopped."""


def _find(dashboard: DashboardClient, job_id: str) -> Mapping[str, Any] | None:
    try:
        job: Mapping[str, Any] = dashboard.request("GET", jobs.route(job_id))
    except NotFound:
        return None
    return job


def _exit_code(job: Mapping[str, Any]) -> int:
    """That of a failed job, as a shell would give it."""
    code = job.get("driver_exit_code") or 1
    return int(128 - code if code < 0 else code) % 256 or 1


class _OpenRun:
    def __init__(self, folder: Path, run: Run, site: Site, clock: Callable[[], float]) -> None:
        self._folder, self._run, self._site, self._clock = folder, run, site, clock
        self._log, self._stored = folder / run_record.LOG, run
        self._request = json.loads((folder / REQUEST).read_bytes())
        self._hidden = job_secrets.texts(self._request.get("secrets", {}).values())
        self._copy = LogCopy(run.attempts[-1], self._log, self._hidden) if run.attempts else None
        self._is_submitted = False
        # When each wait began, by its name.
        self._waits: dict[str, float] = {}

    def _has_waited(self, name: str, seconds: float) -> bool:
        return self._clock() - self._waits.setdefault(name, self._clock()) >= seconds

    def _save(self) -> None:
        """Nothing goes on until what was decided is on the disk."""
        if self._run != self._stored:
            run_record.save(self._folder, self._run)
            self._stored = self._run
            if not self._run.is_open:
                store.drop_inputs(self._folder)

    def step(self) -> None:
        self._save()
        attempts = self._run.attempts
        try:
            if attempts and not attempts[-1].ended:
                self._watch(attempts[-1])
            elif self._run.is_open:
                self._begin()
            self._waits.pop("ray", None)
        except HostError as error:
            if self._has_waited("ray", GIVE_UP_SECONDS):
                self._close(FAILED, 1, lost=_HEAD, why=f"Ray has been away for {GIVE_UP_SECONDS // 60} min. {error}")
        self._save()

    def _is_to_stop(self) -> bool:
        return run_record.STOP in os.listdir(self._folder)

    def _begin(self) -> None:
        ray, earlier = self._site.ray(), self._run.attempts
        if self._is_to_stop():
            self._close(STOPPED, _STOPPED_CODE, "It was stopped.")
            return
        if self._site.is_ending():
            return
        if ray.started is None or not ray.takes_jobs:
            raise HostError("Its launcher does not get it running. See the playbook logs.")
        dashboard = self._site.head().dashboard
        nodes = losses.fit_nodes(dashboard) if earlier else len(dashboard.listed("nodes", "ALIVE"))
        if earlier and nodes < earlier[0].nodes and not self._has_waited("nodes", NODES_SECONDS):
            return
        job_id = self._run.job_id + f"-retry-{len(earlier)}" * bool(earlier)
        if _find(dashboard, job_id):
            job_id += f"-{secrets.token_hex(2)}"
        if earlier:
            append_line(self._log, f"retry {len(earlier)} of {self._run.retries} starts, as the job {job_id}.")
        ray_log = os.path.realpath(f"{dashboard.logs}/job-driver-{job_id}.log")
        attempt = Attempt(job_id, time.time(), ray.started, nodes, ray_log, self._log.stat().st_size)
        self._run = self._run._replace(status=run_record.RUNNING, attempts=(*earlier, attempt))
        self._copy, self._is_submitted = LogCopy(attempt, self._log, self._hidden), False
        self._waits.clear()
        self._save()
        self._watch(attempt)

    def _watch(self, attempt: Attempt) -> None:
        if self._copy:
            self._copy.advance()
        if self._site.ray().started != attempt.ray_started:
            self._close(FAILED, 1, lost=_HEAD)
            return
        head = self._site.head()
        job = _find(head.dashboard, attempt.job_id)
        if job is None and (self._is_submitted or (self._folder / RUN_SUCCEEDED).exists()):
            self._close(FAILED, 1, lost=_HEAD)
        elif job is None:
            self._submit(head, attempt)
        elif job["status"] in jobs.ACTIVE:
            self._is_submitted = True
            if self._is_to_stop():
                jobs.stop(head, attempt.job_id, await_files=False)
        elif job["status"] == SUCCEEDED:
            self._close(SUCCEEDED, 0)
        elif job["status"] == STOPPED and self._site.is_ending():
            self._close(FAILED, _STOPPED_CODE, lost=_STOPPED_HEAD)
        elif job["status"] == STOPPED:
            if self._has_waited("files", jobs.COLLECT_SECONDS) or not head.folders.is_collecting(self._run.job_id):
                self._close(STOPPED, _STOPPED_CODE, "It was stopped.")
        elif self._has_waited("settle", SETTLE_SECONDS):
            is_going = self._site.is_ending() or not self._site.ray().takes_jobs
            lost = _HEAD if is_going else losses.lost_worker(head.dashboard, job, attempt.started)
            self._close(FAILED, _exit_code(job), jobs.message_of(job), lost)

    def _submit(self, head: jobs.Head, attempt: Attempt) -> None:
        code = self._folder / run_record.CODE
        request = {**self._request, "submission_id": attempt.job_id}
        try:
            jobs.submit(head, request, str(code) if code.exists() else None, key=self._run.id)
            self._is_submitted = True
        except HostError as error:
            if not _find(head.dashboard, attempt.job_id) and self._has_waited("refusal", REFUSAL_SECONDS):
                self._close(FAILED, 1, str(error))

    def _close(self, status: str, code: int, message: str = "", lost: str = "", why: str = "") -> None:
        """End the current attempt and, unless that was `lost` and may be retried, the run. `why` forbids a retry."""
        run, now = self._run, time.time()
        if status == FAILED and (self._folder / RUN_SUCCEEDED).exists():
            status, code, message, lost = SUCCEEDED, 0, "", ""
        elif lost and self._is_to_stop():
            status, code, message, lost = STOPPED, _STOPPED_CODE, "It was stopped.", ""
        if self._copy and not run.attempts[-1].ended:
            self._copy.advance(is_last=True)
            run = run._replace(attempts=(*run.attempts[:-1], run.attempts[-1]._replace(ended=now, lost=lost)))
        self._waits.clear()
        if lost and not why and len(run.attempts) <= run.retries:
            append_line(self._log, f"the job was lost with {lost}.")
            self._run = run
        else:
            if lost:
                status, message = LOST, why or f"It was lost with {lost}, and ray_job_retries is {run.retries}."
            message = masks.replace(message, self._hidden)
            self._run = run._replace(status=status, exit_code=code, message=message, ended=now)
        run_record.sync(self._log)


class Supervisor:
    """`root` holds the jobs' folders."""

    def __init__(self, root: Path, site: Site, clock: Callable[[], float] = time.monotonic) -> None:
        self._root, self._site, self._clock = root, site, clock
        self._open: dict[str, _OpenRun] = {}
        self._errors: dict[str, str] = {}

    def step(self) -> None:
        """Look at each run once. One that cannot go on holds no other up."""
        try:
            runs = run_record.load_all(self._root)
        except (OSError, ValueError, StoreError) as error:
            self._report("the runs", str(error))
            return
        for run in runs:
            try:
                self._step(run)
            except Exception:
                self._report(run.id, traceback.format_exc())

    def _step(self, run: Run) -> None:
        folder = run_record.folder_of(self._root, run.id)
        if not run.is_open:
            self._open.pop(run.id, None)
            if (folder / REQUEST).exists():
                store.drop_inputs(folder)
            return
        if run.id not in self._open:
            self._open[run.id] = _OpenRun(folder, run, self._site, self._clock)
        self._open[run.id].step()

    def _report(self, subject: str, error: str) -> None:
        if self._errors.get(subject) != error:
            self._errors[subject] = error
            print(f"cannot go on with {subject}: {error}", flush=True)
