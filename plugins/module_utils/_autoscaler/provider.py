"""Ray's own autoscaler, run by the environment's Python, with a node provider that asks the reconciler.

Questions go to standard output and answers come from standard input, one line of JSON each, so no cloud's library
is ever in this process. Any failure ends it, and the autoscaler's service starts another.
"""

from __future__ import annotations

import json
import logging
import os
import sys
import time
from typing import Any

from ray._private import ray_constants
from ray._private.ray_logging import setup_component_logger
from ray.autoscaler._private import monitor
from ray.autoscaler.batching_node_provider import BatchingNodeProvider, NodeData
from ray.autoscaler.v2.sdk import get_cluster_resource_state
from ray.core.generated import autoscaler_pb2

_PROTO: Any = autoscaler_pb2
_HEAD = "head"
_TIMEOUT = 10


def _own(resources: Any) -> dict[str, float]:
    """Without those that name one node or one placement group."""
    return {name: amount for name, amount in resources.items() if not (name.startswith("node:") or "_group_" in name)}


def _in_use(state: Any) -> dict[str, float]:
    used = {name: total - state.available_resources.get(name, 0) for name, total in _own(state.total_resources).items()}
    return {name: round(amount, 4) for name, amount in used.items() if amount > 1e-4 and name != "object_store_memory"}


def _spelled(resources: dict[str, float]) -> str:
    return ", ".join(f"{amount:g} {name}" for name, amount in sorted(resources.items()))


class FleetMonitor(monitor.Monitor):
    current: FleetMonitor

    def __init__(self, start: dict[str, Any], questions: Any) -> None:
        super().__init__(
            start["head"], self.config, log_dir=start["logs"], monitor_ip=start["address"], retry_on_failure=False
        )
        FleetMonitor.current = self
        self.start, self.questions = start, questions
        self.view: dict[str, Any] = {}
        self.head: Any = None
        self.death_reasons: dict[str, str] = {}
        # Why Ray wants each node gone, in this round.
        self.reasons: dict[str, str] = {}

    def ask(self, **question: Any) -> Any:
        print(json.dumps(question), file=self.questions, flush=True)
        return json.loads(sys.stdin.readline() or sys.exit())

    def look(self) -> list[Any]:
        states = list(get_cluster_resource_state(self.gcs_client).node_states)
        dead = {state.node_id.hex() for state in states if state.status == _PROTO.DEAD}
        if dead - self.death_reasons.keys():
            listed = self.gcs_client.get_all_node_info(timeout=_TIMEOUT).values()
            words = {node.node_id.hex(): node.death_info.reason_message for node in listed}
            self.death_reasons = {node_id: words.get(node_id, "") for node_id in dead}
        heads = [state for state in states if "node:__internal_head__" in state.total_resources]
        self.head = next((state for state in heads if state.status != _PROTO.DEAD), self.head)
        self.view = self.ask(nodes=[self.describe(state) for state in states])
        for node_id in self.view["drain"]:
            self.drain(node_id, "its VM is being deleted")
        for message in self.view["messages"]:
            self.event_summarizer.add_once_per_interval(message, key=message, interval_s=30)
        return states

    def describe(self, state: Any) -> dict[str, Any]:
        activity = [_spelled(_in_use(state)) + " in use"] if _in_use(state) else state.node_activity
        return {
            "id": state.node_id.hex(),
            "address": state.node_ip_address,
            "pool": state.labels.get("rayfleet/pool", ""),
            "alive": state.status != _PROTO.DEAD,
            "draining": state.status == _PROTO.DRAINING,
            "idle": state.idle_duration_ms / 1000,
            "activity": " ".join(activity),
            "resources": _own(state.total_resources),
            "reason": self.death_reasons.get(state.node_id.hex(), ""),
        }

    def update_load_metrics(self) -> None:
        super().update_load_metrics()
        # What runs on a draining node will soon need another, so it counts as waiting from the notice on.
        states, metrics = self.look(), self.load_metrics
        displaced = [used for state in states if state.status == _PROTO.DRAINING and (used := _in_use(state))]
        metrics.waiting_bundles = [*metrics.waiting_bundles, *displaced]
        idle = [state for state in states if state.status == _PROTO.IDLE]
        idle.sort(key=lambda state: [state.total_resources.get(name, 0) for name in ("GPU", "CPU")])
        for used in displaced:
            # Ray would delete the idle node that the work is about to move to, and then ask for another.
            for state in idle:
                if all(state.total_resources.get(name, 0) >= amount for name, amount in used.items()):
                    metrics.ray_nodes_last_used_time_by_ip[state.node_id.hex()] = time.time()
                    idle.remove(state)
                    break

    def config(self) -> dict[str, Any]:
        head = {"resources": _own(self.head.total_resources), "min_workers": 0, "max_workers": 0}
        types = {name: {**kind, "node_config": {}} for name, kind in {**self.view["types"], _HEAD: head}.items()}
        switches = ("disable_node_updaters", "disable_launch_config_check", "foreground_node_launch")
        return {
            "cluster_name": self.start["name"],
            "provider": {
                "type": "external",
                "module": f"{__name__}.Provider",
                # An address passes from one VM to the next; a node's id does not.
                "use_node_id_as_ip": True,
                "worker_liveness_check": False,
                **dict.fromkeys(switches, True),
            },
            "max_workers": sum(kind["max_workers"] for kind in types.values()),
            "upscaling_speed": 10000,
            "idle_timeout_minutes": self.start["idle_minutes"],
            "head_node_type": _HEAD,
            "available_node_types": types,
            "auth": {},
            "file_mounts": {},
            "cluster_synced_files": [],
            "worker_setup_commands": [],
            "worker_start_ray_commands": [],
        }

    def drain(self, node_id: str, reason: str) -> bool:
        """A node that has been given work since Ray found it idle refuses. For any other reason it cannot."""
        idle = reason == "idle"
        kind = _PROTO.DRAIN_NODE_REASON_IDLE_TERMINATION if idle else _PROTO.DRAIN_NODE_REASON_PREEMPTION
        deadline = 0 if idle else int((time.time() + self.start["drain_seconds"]) * 1000)
        try:
            message = f"rayfleet: removed by the autoscaler ({reason})"
            return bool(self.gcs_client.drain_node(node_id, kind, message, deadline, timeout=_TIMEOUT)[0])
        except Exception:
            logging.exception("Cannot drain the node %s", node_id)
            return not idle

    def demand(self) -> str:
        summary = self.load_metrics.summary()
        parts = [f"{count} x ({_spelled(shape)})" for shape, count in summary.resource_demand if _own(shape) == shape]
        parts += [f"{count} x a {group['strategy']} placement group" for group, count in summary.pg_demand]
        parts += [f"{count} x ({_spelled(shape)}) by request_resources()" for shape, count in summary.request_demand]
        return ", ".join(parts[:5])

    def serve(self) -> None:
        self.look()
        while self.head is None:
            time.sleep(0.2)
            self.look()
        self._initialize_autoscaler()
        autoscaler: Any = self.autoscaler
        autoscaler.update_interval_s, monitor.AUTOSCALER_UPDATE_INTERVAL_S = 0, self.start["interval"]
        schedule = autoscaler.schedule_node_termination

        def note(name: str, reason: str, log: Any) -> None:
            self.reasons[name] = reason
            schedule(name, reason, log)

        autoscaler.schedule_node_termination = note
        # Ray's own drain ends a node whatever it runs. The provider drains in its place.
        autoscaler.drain_nodes_via_gcs = lambda names: None
        self._run()


class Provider(BatchingNodeProvider):
    def get_node_data(self) -> dict[str, NodeData]:
        fleet = FleetMonitor.current
        fleet.reasons.clear()
        nodes = {
            name: NodeData("worker", node["pool"], node["id"] or name, node["status"])
            for name, node in fleet.view["nodes"].items()
        }
        return {_HEAD: NodeData("head", _HEAD, fleet.head.node_id.hex(), "up-to-date"), **nodes}

    def submit_scale_request(self, scale_request: Any) -> None:
        fleet, add, remove = FleetMonitor.current, dict(scale_request.desired_num_workers), []
        for name, node in fleet.view["nodes"].items():
            if name not in scale_request.workers_to_delete:
                add[node["pool"]] -= 1
            elif not node["id"] or fleet.drain(node["id"], fleet.reasons[name]):
                remove.append([node["pool"], name, fleet.reasons[name]])
            elif add[node["pool"]] > 0:
                add[node["pool"]] -= 1
        fleet.ask(add={pool: count for pool, count in add.items() if count > 0}, remove=remove, demand=fleet.demand())


def main() -> None:
    questions = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    start = json.loads(sys.stdin.readline())
    start["logs"] = os.path.realpath(start["logs"])
    # Drivers are shown the events that they find in this file.
    setup_component_logger(
        logging_level=logging.INFO,
        logging_format=ray_constants.LOGGER_FORMAT,
        log_dir=start["logs"],
        filename=ray_constants.MONITOR_LOG_FILE_NAME,
        max_bytes=int(os.environ.get("RAY_ROTATION_MAX_BYTES", 2**26)),
        backup_count=2,
    )
    # These would repeat themselves in every round.
    for module in ("autoscaler", "load_metrics", "resource_demand_scheduler"):
        logging.getLogger(f"ray.autoscaler._private.{module}").setLevel(logging.ERROR)
    FleetMonitor(start, questions).serve()


if __name__ == "__main__":
    main()
