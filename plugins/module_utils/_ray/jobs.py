"""Runs, follows, lists, stops and clears jobs through Ray's Jobs API, on the head of any target."""

from __future__ import annotations

import contextlib
import secrets
import shlex
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote

from .._core.settings import LayoutSettings
from .._jobs import history
from .._jobs.packages import Change, Destination
from .._jobs.runner import OWN_PACKAGE
from .._jobs.store import RUNNER
from .._launcher import gcs, masks
from .._launcher.watch import Connection
from .._system import tail
from .._system.changes import Changes
from .._system.layout import Layout
from .._system.system import HostError
from . import job_secrets
from .dashboard import Dashboard, DashboardClient, NotFound
from .job_folders import JobFolders, on_this_host

ACTIVE = ("PENDING", "RUNNING")
SUPERVISOR = "_ray_internal_job_actor_"
_STOP_SECONDS = 120
# How long a job that was stopped may take to bring its files from the workers.
COLLECT_SECONDS = 600


class NoSuchJob(HostError):
    pass


class Head(ABC):
    """A head's HTTP API and its job folders. Each is reached only when it is first used."""

    changes: Changes

    @property
    @abstractmethod
    def dashboard(self) -> DashboardClient: ...

    @property
    @abstractmethod
    def folders(self) -> JobFolders: ...

    @property
    def keeps_workers_homes(self) -> bool:
        """Whether a worker's home outlasts the worker, which a pod's does not."""
        return False

    def earlier_jobs(self) -> list[dict[str, Any]]:
        """Those that Ray knew when the head was stopped, oldest first."""
        return []

    def running_jobs(self) -> list[str]:
        try:
            return _running(self)
        except HostError:
            # A full disk may be why Ray does not answer. The head's processes still show which folders are in use.
            return []


class LocalHead(Head):
    """The head as a host sees it: the head itself, or a login node. `unlisted` are jobs that Ray may not list yet."""

    def __init__(self, layout: Layout, changes: Changes, unlisted: Sequence[str] = ()) -> None:
        self._layout, self.changes, self._unlisted = layout, changes, unlisted

    @cached_property
    def dashboard(self) -> Dashboard:
        return Dashboard(self._layout)

    @cached_property
    def folders(self) -> JobFolders:
        return on_this_host(self._layout)

    @property
    def keeps_workers_homes(self) -> bool:
        """Only a cloud's head has the program with which workers configure themselves."""
        return not self._layout.bundle.exists()

    def earlier_jobs(self) -> list[dict[str, Any]]:
        return self.folders.history() if (self._layout.jobs / history.FOLDER).exists() else []

    def running_jobs(self) -> list[str]:
        if not self._layout.node():
            return list(self._unlisted)
        # A login node has no launcher and cannot see the head's processes, so there Ray must answer.
        return [*(super().running_jobs() if self._layout.launcher_state() else _running(self)), *self._unlisted]


def call_here(
    settings: LayoutSettings,
    unlisted: Sequence[str],
    changes: Changes,
    name: str,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
) -> dict[str, Any]:
    """Call a function of this module with this host's view of the head."""
    return dict(globals()[name](LocalHead(Layout(settings), changes, unlisted), *args, **kwargs))


def route(job_id: str) -> str:
    return f"/api/jobs/{quote(job_id, safe='')}"


def _find(dashboard: DashboardClient, job_id: str) -> dict[str, Any]:
    try:
        job: dict[str, Any] = dashboard.request("GET", route(job_id))
    except NotFound:
        raise NoSuchJob(
            f"The cluster has no job {job_id!r}. A head that restarts forgets its jobs; "
            "ray_job_action=list shows the others."
        ) from None
    if not job.get("submission_id"):
        raise HostError(f"{job_id!r} is a driver that was not submitted as a job. Use the shell that started it.")
    return job


def _as_given(entrypoint: str) -> str:
    """Without the program that runs it in its folder."""
    with contextlib.suppress(ValueError):
        words = shlex.split(entrypoint)
        if len(words) == 5 and words[2].endswith(RUNNER):
            return words[-1]
    return entrypoint


def message_of(job: Mapping[str, Any]) -> str:
    return str(job.get("message") or "").partition(", last available logs")[0]


def summary(job: Mapping[str, Any]) -> dict[str, Any]:
    """Without the runtime environment, which may hold secrets."""
    started, ended = ((job.get(key) or 0) / 1000 for key in ("start_time", "end_time"))
    return {
        "id": job.get("submission_id") or job["job_id"],
        "status": job["status"],
        "message": message_of(job),
        "entrypoint": _as_given(job["entrypoint"]),
        "exit_code": job.get("driver_exit_code"),
        "submitted": bool(job.get("submission_id")),
        "started": started,
        "seconds": round((ended or time.time()) - started) if started else 0,
    }


def _upload(head: Head, package: str, archive: bytes, change: Change | None) -> bool:
    dashboard, path = head.dashboard, f"/api/packages/gcs/{package}"
    if change:
        return head.folders.upload(
            archive, change, Destination(*dashboard.seen_from_folders(), path, dashboard.headers)
        )
    dashboard.request("PUT", path, archive)
    return True


def id_for(request: Mapping[str, Any]) -> str:
    given = request.get("submission_id")
    return str(given or f"job-{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(2)}")


def has_folder(runtime_env: Mapping[str, Any]) -> bool:
    """A `local://` directory is the user's own, which Ray neither copies nor deletes."""
    given = runtime_env.get("working_dir") or ""
    return bool(given) and not given.startswith("local://")


def _refuse_used_id(dashboard: DashboardClient, job_id: str) -> None:
    with contextlib.suppress(NotFound):
        if (job := dashboard.request("GET", route(job_id))).get("submission_id") == job_id:
            raise HostError(
                f"ray_job_id is {job_id!r}, and the cluster has a job with that id already ({job['status']}). "
                "Give another id, or none."
            )


def submit(
    head: Head, request: Mapping[str, Any], archive: str | None, change: Change | None = None, key: str = ""
) -> dict[str, str]:
    """Return the job's `id` and `folder`. `request` is for Ray's Jobs API, but for its `secrets`.

    `archive` is a zip file of the job's working directory, or of the files in a `change` to an earlier one. If the head
    cannot apply that change, nothing is submitted and there is no `id`. Jobs with the same `key` use the same folder.
    """
    dashboard, folders, job_id = head.dashboard, head.folders, id_for(request)
    runtime_env, entrypoint = dict(request["runtime_env"]), request["entrypoint"]
    if request.get("submission_id") and not key:
        _refuse_used_id(dashboard, job_id)
    if archive:
        package = f"{OWN_PACKAGE}{secrets.token_hex(8)}.zip"
        if not _upload(head, package, Path(archive).read_bytes(), change):
            return {}
        runtime_env["working_dir"] = f"gcs://{package}"
    given, in_home = runtime_env.get("working_dir") or "", not has_folder(runtime_env)
    # A job in a container of its own can reach neither the runner nor a worker's home.
    collects = not (in_home and (head.keeps_workers_homes or runtime_env.keys() & {"image_uri", "container"}))
    folder = folders.prepare(job_id, in_home, key, collects)
    if key or collects:
        entrypoint = shlex.join([folders.job_python, "-IBS", f"{folder.root}/{RUNNER}", folder.name, entrypoint])
    try:
        job = {**request, "submission_id": job_id, "entrypoint": entrypoint, "runtime_env": runtime_env}
        if variables := job.pop("secrets", None):
            job = job_secrets.attach(dashboard, job, variables)
        dashboard.request("POST", "/api/jobs/", job)
    except HostError:
        if not key:
            folders.cancel(folder.name)
        raise
    head.changes.note(f"submit the job {job_id}")
    return {"id": job_id, "folder": given.removeprefix("local://") if in_home and given else folder.path}


def _known_to_ray(head: Head) -> list[dict[str, Any]]:
    found = map(summary, head.dashboard.request("GET", "/api/jobs/"))
    return [job for job in found if job["submitted"] or job["status"] in ACTIVE]


def listing(head: Head) -> dict[str, Any]:
    """Every job, also from before a stop, and the other drivers that still run."""
    jobs = {(job["id"], job["started"]): job for job in (*_known_to_ray(head), *head.earlier_jobs())}
    return {"jobs": sorted(jobs.values(), key=lambda job: job["started"])}


def _earlier(head: Head, job_id: str, missing: NoSuchJob) -> dict[str, Any]:
    if found := [job for job in head.earlier_jobs() if job["id"] == job_id]:
        return found[-1]
    raise missing


def _running(head: Head) -> list[str]:
    return [job["id"] for job in _known_to_ray(head) if job["status"] in ACTIVE]


def clear(head: Head, job_id: str | None) -> dict[str, Any]:
    """Delete the folder of one job that has ended, or those of all."""
    done = head.folders.clear(job_id, head.running_jobs(), head.changes.check)
    if done.cleared:
        head.changes.note(f"delete the folders of {', '.join(done.cleared)}")
    return done._asdict()


def _output(dashboard: DashboardClient, job_id: str, position: int) -> tuple[str, int]:
    """The API sends the whole log each time, so it serves only for a driver that runs on a worker."""
    if dashboard.logs and (path := dashboard.logs / f"job-driver-{job_id}.log").is_file():
        return tail.read(path, position)
    return tail.decode(dashboard.request("GET", f"{route(job_id)}/logs")["logs"].encode()[position:], position)


def follow(head: Head, job_id: str, position: int) -> dict[str, Any]:
    """The job's next output, as soon as there is some. It is `done` once the job has ended and none is left."""
    dashboard, deadline, pause = head.dashboard, time.monotonic() + tail.WAIT_SECONDS, 0.1
    while True:
        try:
            job = _find(dashboard, job_id)
        except NoSuchJob as missing:
            earlier = _earlier(head, job_id, missing)
            rest = head.folders.earlier_log(earlier).encode()[position:]
            return {**earlier, "text": rest.decode(errors="replace"), "position": position + len(rest), "done": True}
        ended = job["status"] not in ACTIVE
        text, position = _output(dashboard, job["submission_id"], position)
        done = ended and not (text and _output(dashboard, job["submission_id"], position)[0])
        if text and (hidden := job_secrets.of_jobs(dashboard, [job])):
            text = masks.replace(text, hidden)
            if not done and (later := masks.unfinished(text, hidden)):
                text, position = text.removesuffix(later), position - len(later.encode())
        if text or ended or time.monotonic() > deadline:
            return {**summary(job), "text": text, "position": position, "done": done}
        time.sleep(pause)
        pause = min(pause * 1.2, 1)


def _end_unplaced(dashboard: DashboardClient, job_id: str) -> None:
    """Ray passes a stop to the job's supervisor, which never hears it while it waits for a node."""
    for actor in dashboard.listed("actors", "PENDING_CREATION"):
        if actor["name"] == SUPERVISOR + job_id:
            with contextlib.closing(Connection(*dashboard.gcs)) as connection:
                request = gcs.encode(bytes.fromhex(actor["actor_id"]), True, True)
                connection.call("ActorInfoGcsService/KillActorViaGcs", dashboard.token, request)


def stop(head: Head, job_id: str, await_files: bool = True) -> dict[str, Any]:
    dashboard = head.dashboard
    try:
        job = _find(dashboard, job_id)
    except NoSuchJob as missing:
        return _earlier(head, job_id, missing)
    if job["status"] in ACTIVE and head.changes.note(f"stop the job {job_id}"):
        dashboard.request("POST", f"{route(job_id)}/stop")
        deadline = time.monotonic() + _STOP_SECONDS
        while (job := _find(dashboard, job_id))["status"] in ACTIVE:
            if job["status"] == "PENDING":
                _end_unplaced(dashboard, job["submission_id"])
            if time.monotonic() > deadline:
                raise HostError(f"Job {job_id} was told to stop {_STOP_SECONDS} s ago, and is still {job['status']}.")
            time.sleep(0.5)
        deadline = time.monotonic() + COLLECT_SECONDS * await_files
        while time.monotonic() < deadline and head.folders.is_collecting(job["submission_id"]):
            time.sleep(0.5)
    return summary(job)
