"""What the collector needs of Ray: the state of the workers, and tasks and actors on them."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .._launcher import trees
from . import home_files, on_worker, record
from .ray_helpers import is_helper

# Ray lists no driver of such a namespace among its jobs.
_NAMESPACE = "_ray_internal_rayfleet"
_MOST_ACTORS = 10000


class Worker(NamedTuple):
    id: str
    address: str
    idle_seconds: float
    draining: bool
    # Whether tasks or actors hold any of its resources.
    occupied: bool = False


class Cluster:
    """`job` is the configuration that Ray gives to the job's entrypoint."""

    def __init__(self, job: dict[str, Any]) -> None:
        import ray

        folder = (job.get("runtime_env") or {}).get("working_dir")
        ray.init(namespace=_NAMESPACE, runtime_env={"working_dir": folder} if folder else None, log_to_driver=False)
        self._ray: Any = ray
        for module in (trees, record, home_files, on_worker):
            self._ray.cloudpickle.register_pickle_by_value(module)
        self._gcs, self._job = self._ray._private.worker.global_worker.gcs_client, job["metadata"]["job_submission_id"]

        def call(_: object, function: Callable[..., Any], *arguments: Any) -> Any:
            return function(*arguments)

        # Without events, a visit does not count as the job's use of a worker that is later lost.
        options = {"num_cpus": 0, "enable_task_events": False}
        self._task = self._ray.remote(max_retries=0, **options)(lambda function, *arguments: function(*arguments))
        self._reader = self._ray.remote(**options)(type(on_worker.READER, (), {"call": call}))
        self._readers: dict[str, Any] = {}
        self.own_id: str = self._ray.get_runtime_context().get_node_id()

    def workers(self) -> list[Worker]:
        from ray.autoscaler.v2.sdk import get_cluster_resource_state

        found = []
        for node in get_cluster_resource_state(self._gcs).node_states:
            status = self._ray.core.generated.autoscaler_pb2.NodeStatus.Name(node.status)
            total = {name: amount for name, amount in node.total_resources.items() if name != "object_store_memory"}
            occupied = any(node.available_resources.get(name, 0) < amount for name, amount in total.items())
            if status != "DEAD":
                idle = node.idle_duration_ms / 1000
                found.append(Worker(node.node_id.hex(), node.node_ip_address, idle, status == "DRAINING", occupied))
        return found

    def drivers(self) -> list[str]:
        """Ray's ids of the drivers that the job has started."""
        skipped = {"skip_submission_job_info_field": True, "skip_is_running_tasks_field": True}
        return [each.hex() for each in self._gcs.get_all_job_info(job_or_submission_id=self._job, **skipped)]

    def has_run(self, drivers: Sequence[str], worker: Worker) -> bool:
        """In a working directory, each process for a driver's tasks has a log named after it. In doubt one has."""
        from ray.util.state import list_logs

        pattern = f"**/worker-*-{drivers[0]}-*" if len(drivers) == 1 else "**/worker-*"
        try:
            logs = list_logs(node_id=worker.id, glob_filter=pattern, timeout=3)
        except Exception:
            return True
        return any(f"-{driver}-" in name for names in logs.values() for name in names for driver in drivers)

    def detached_actors(self, drivers: Sequence[str]) -> set[str]:
        """The nodes that have such an actor of these drivers. One that is starting has the node ""."""
        from ray.util.state import list_actors

        alive: Any = [("state", "!=", "DEAD")]
        actors = list_actors(filters=alive, detail=True, limit=_MOST_ACTORS, raise_on_missing_output=False)
        detached = (each for each in actors if each.is_detached and each.job_id in drivers)
        return {
            each.node_id if each.node_id and each.state == "ALIVE" else ""
            for each in detached
            if not is_helper(each.ray_namespace)
        }

    def _on(self, worker: Worker, remote: Any) -> Any:
        there = self._ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(worker.id, soft=False)
        return remote.options(scheduling_strategy=there)

    def hold(self, worker: Worker) -> None:
        """Start an actor there. A draining worker takes no new task, and ends as soon as it has none and no actor."""
        self._readers[worker.id] = self._on(worker, self._reader).remote()

    def release(self, worker: Worker) -> None:
        with contextlib.suppress(KeyError):
            self._ray.kill(self._readers.pop(worker.id))

    def start(self, worker: Worker, function: Callable[..., Any], *arguments: Any) -> Any:
        reader = self._readers.get(worker.id)
        return (self._on(worker, self._task) if reader is None else reader.call).remote(function, *arguments)

    def result(self, started: Any, seconds: float) -> Any:
        return self._ray.get(started, timeout=seconds)

    def recall(self, key: str) -> float:
        return float(self._gcs.internal_kv_get(key.encode(), _NAMESPACE.encode()) or 0)

    def note(self, key: str, moment: float) -> None:
        self._gcs.internal_kv_put(key.encode(), str(moment).encode(), True, _NAMESPACE.encode())
