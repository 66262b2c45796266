"""Finds the work that runs on a cluster, for the guard and for the idle limit."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple
from urllib.parse import quote

from .._core.settings import ClusterSettings, NodeSettings
from .._jobs import run_record
from .._jobs.ray_helpers import is_helper
from .._jobs.record import StoreError
from .._launcher import gcs, serving
from .._launcher.config import Node
from .._system.layout import Layout
from .._system.system import HostError
from . import guard, serve
from .dashboard import Dashboard, Request, records
from .guard import Disruption, RunningWork

_RUNNING = ("RUNNING", "RUNNING_IN_RAY_GET", "RUNNING_IN_RAY_WAIT")
_RECOVERY_SECONDS = 5
# The dashboard polls the nodes every 15 s, and sorts their answers every 15 s.
_STATS_LAG_SECONDS = 45
_IDS_IN_A_URL = 200
# The starts of Ray after which this process has had it look over its jobs.
_recovered: set[float] = set()


class Work(NamedTuple):
    """Names, without entrypoints, which may hold secrets. `last` is when a job last ended."""

    jobs: list[str]
    drivers: list[str]
    actors: list[str]
    last: float


def look(layout: Layout) -> Work:
    work = find(Dashboard(layout).request, layout.launcher_state().get("started") or 0)
    return work._replace(jobs=work.jobs + _waiting_runs(layout))


def _waiting_runs(layout: Layout) -> list[str]:
    """The jobs of `run` that Ray does not list, since their next attempt is still to come."""
    try:
        runs = run_record.open_runs(layout.jobs)
    except StoreError as error:
        raise HostError(str(error)) from None
    return [run.job_id for run in runs if all(attempt.ended for attempt in run.attempts)]


def _is_open(job: Mapping[str, Any]) -> bool:
    return job["status"] in ("PENDING", "RUNNING")


def _jobs(request: Request, started: float) -> Any:
    """With Redis, a job that a restart cut off stays RUNNING until Ray's job manager wakes, as it does for a log."""
    deadline = time.monotonic() + _RECOVERY_SECONDS
    wake = started not in _recovered
    while True:
        jobs = request("GET", "/api/jobs/")
        submitted = (job for job in jobs if _is_open(job) and job.get("submission_id"))
        old = [job for job in submitted if (job.get("start_time") or 0) < started * 1000]
        if not (wake and old) or time.monotonic() > deadline:
            return jobs
        if started not in _recovered:
            _recovered.add(started)
            with contextlib.suppress(HostError):
                request("GET", f"/api/jobs/{quote(old[0]['submission_id'], safe='')}/logs")
        time.sleep(0.2)


def _driver_address(job: Mapping[str, Any]) -> str:
    return str((job.get("driver_info") or {}).get("node_ip_address"))


def _driver(job: Mapping[str, Any]) -> str:
    return f"driver {job['job_id']} on {_driver_address(job)}"


def _detached(actor: Mapping[str, Any]) -> str:
    return f"detached actor {actor.get('name') or actor['class_name']}"


def _is_replica(actor: Mapping[str, Any]) -> bool:
    return bool(actor["class_name"].startswith("ServeReplica"))


def _working(request: Request, actors: list[Any]) -> list[Any]:
    """Those of the live `actors` that hold resources, serve requests or run a method.

    Ray's libraries leave detached actors behind for good. Those hold nothing, but some run a loop, and a job may end
    in the middle of a call to one.
    """
    own = {actor.get("actor_id") for actor in actors if not is_helper(actor.get("ray_namespace"))}
    running = _in_a_method(request, own - {None})

    def works(actor: Mapping[str, Any]) -> bool:
        held = {name for name, amount in (actor.get("required_resources") or {}).items() if amount}
        in_a_method = actor.get("actor_id") in running
        return any(not name.startswith("node:") for name in held) or _is_replica(actor) or in_a_method

    return list(filter(works, actors))


def _in_a_method(request: Request, actors: set[str]) -> set[str]:
    """Ray's task list is prompt, but writes off a method as failed once the driver that called it has gone.

    The dashboard's own count of an actor's running tasks stays right, but lags. Until it has caught up, a method
    that was written off is taken to run.
    """
    if not actors:
        return set()
    ids = f"?ids={','.join(sorted(actors))}" if len(actors) <= _IDS_IN_A_URL else ""
    stats = request("GET", f"/logical/actors{ids}")["data"]["actors"]
    counts = {actor: (stats.get(actor) or {}).get("numRunningTasks") for actor in actors}
    found = {actor for actor, count in counts.items() if int(count or 0)}
    found |= {task["actor_id"] for task in _running_tasks(request)}
    for task in records(request, "tasks", "FAILED"):
        recent = (task.get("end_time_ms") or 0) / 1000 > time.time() - _STATS_LAG_SECONDS
        if task["error_type"] == "WORKER_DIED" and (recent or counts.get(task["actor_id"]) is None):
            found.add(task["actor_id"])
    return found & actors


def _application(name: str) -> str:
    return f"Serve application {name}"


def _lasting_work(request: Request) -> list[str]:
    """An application of Serve counts even with no replica, unless it has failed. Its replicas go by its name."""
    actors = records(request, "actors", "ALIVE")
    working = _working(request, actors)
    if any(actor["class_name"] == "ServeController" for actor in actors):
        # The dashboard cannot answer if only a job's environment has Serve.
        with contextlib.suppress(HostError):
            names = [
                _application(name)
                for name, each in request("GET", serving.ROUTE)["applications"].items()
                if each["status"] != serving.FAILED or serve.running_replicas(each)
            ]
            return names + [_detached(actor) for actor in working if not _is_replica(actor)]
    return list(map(_detached, working))


def _running_tasks(request: Request) -> list[Any]:
    return [task for state in _RUNNING for task in records(request, "tasks", state)]


def find(request: Request, started: float) -> Work:
    """`started` is when Ray did, if that is known."""
    listed = _jobs(request, started)
    jobs = [job["submission_id"] for job in listed if _is_open(job) and job.get("submission_id")]
    drivers = [_driver(job) for job in listed if _is_open(job) and not job.get("submission_id")]
    actors = [] if jobs or drivers else _lasting_work(request)
    return Work(jobs, drivers, actors, max((job.get("end_time") or 0 for job in listed), default=0) / 1000)


def _on_nodes(request: Request, addresses: Collection[str], drains: bool) -> list[str]:
    """Serve replaces the replicas of a node that drains, and Ray lets its tasks finish or runs them again."""
    nodes = {node["node_id"] for node in records(request, "nodes", "ALIVE") if node["node_ip"] in addresses}
    jobs = list(filter(_is_open, request("GET", "/api/jobs/")))
    owners = {job["job_id"]: job.get("submission_id") or _driver(job) for job in jobs}
    actors = records(request, "actors", "ALIVE")
    held = [actor for actor in actors if not actor.get("is_detached")] + ([] if drains else _running_tasks(request))
    names = [owners[each["job_id"]] for each in held if each["node_id"] in nodes and each["job_id"] in owners]
    names += [owners[job["job_id"]] for job in jobs if _driver_address(job) in addresses]
    for actor in _working(request, actors):
        if actor.get("is_detached") and actor["node_id"] in nodes and not (drains and _is_replica(actor)):
            names.append(_detached(actor))
    return list(dict.fromkeys(names))


def ended_by(disruption: Disruption, request: Request, started: float = 0, keeps_actors: bool = False) -> list[str]:
    """The names of what would end. `disruption.nodes` must be addresses."""
    if disruption.nodes is not None:
        return _on_nodes(request, disruption.nodes, disruption.drains)
    work = find(request, started)
    return work.jobs + work.drivers + ([] if keeps_actors else work.actors)


def first_start(request: Request) -> float | None:
    """When the first driver that Ray remembers started. The proof of `up` is one, so this follows the head's setup."""
    with contextlib.suppress(HostError):
        starts = [job["start_time"] / 1000 for job in request("GET", "/api/jobs/") if job.get("start_time")]
        return min(starts, default=None)
    return None


def _ask(layout: Layout, disruption: Disruption, keeps_actors: bool) -> list[str]:
    node = Node(str(layout.config))
    if node.settings["role"] != "head":
        # The dashboard is on the head's loopback, but a worker can ask the GCS.
        host, port = node.settings["head"]
        return gcs.live_drivers(host, port, node.token)
    if disruption.nodes is not None:
        members = layout.read("members.json").get("members", {})
        disruption = disruption._replace(nodes=[members.get(name, name) for name in disruption.nodes])
    names = ended_by(disruption, Dashboard(layout).request, layout.launcher_state().get("started") or 0, keeps_actors)
    # A run that waits gets over a restart, but not over the end of its cluster.
    return names + (_waiting_runs(layout) if disruption.change == guard.REMOVAL else [])


def running_work(layout: Layout, disruption: Disruption, keeps_actors: bool = False) -> RunningWork:
    """For a node that is active. A Ray that has ended or is still starting has no work."""
    deadline = time.monotonic() + _RECOVERY_SECONDS
    while layout.launcher_state().get("state") in ("running", "draining"):
        found = guard.query(lambda: _ask(layout, disruption, keeps_actors))
        if not found.error or time.monotonic() > deadline:
            return found
        time.sleep(0.5)
    return RunningWork()


def _is_guarded_head(layout: Layout, settings: ClusterSettings) -> bool:
    return settings["role"] == layout.node().get("role") == "head" and not settings["force"]


def _without_withdrawn(running: RunningWork, layout: Layout, settings: NodeSettings) -> RunningWork:
    """Unsetting ray_serve_config deletes its applications, and may restart the head to take Serve's packages away."""
    withdrawn = [] if settings.get("serve_config") else list(map(_application, serve.names(layout)))
    return running._replace(names=[name for name in running.names if name not in withdrawn])


def refuse_restart(layout: Layout, settings: NodeSettings) -> None:
    """Fail if this host is a head that has running work, or that cannot say whether it has."""
    if _is_guarded_head(layout, settings):
        disruption = Disruption(guard.RESTART)
        running = running_work(layout, disruption, bool(settings["redis"]))
        guard.decide(disruption, _without_withdrawn(running, layout, settings), force=False)


def recheck_restart(layout: Layout, settings: NodeSettings) -> None:
    """Check again just before the restart. No answer passes, since the new token or ports are already written."""
    if _is_guarded_head(layout, settings) and layout.launcher_state().get("state") == "running":
        disruption = Disruption(guard.RESTART)
        found = guard.query(lambda: _ask(layout, disruption, bool(settings["redis"])))
        guard.decide(disruption, RunningWork(found.names), force=False)
