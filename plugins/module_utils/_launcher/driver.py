"""A Ray driver, run by the environment's Python, that has every node run a task, and open its GPUs from one.

It reads its request as JSON from standard input, and prints its findings as one line of JSON.
"""

from __future__ import annotations

import gc
import importlib.util
import json
import logging
import os
import sys
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

# Long enough for a worker to follow a head that has just restarted.
_LISTING_SECONDS = 45
_SHUTDOWN_SECONDS = 0.1


def _load_gpu_tasks() -> Any:
    """Ray sends the functions of a module that is not in sys.modules whole, and not by name."""
    spec: Any = importlib.util.spec_from_file_location("rayfleet_gpu_tasks", Path(__file__).with_name("gpu_tasks.py"))
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _open_gpus(gpu_tasks: Any, surveys: Mapping[str, Any], timeout: float) -> dict[str, Any]:
    """The outcomes for each node id, or the error of its task.

    The task first asks Ray for all of the node's GPUs, so that no job starts on one while it is open. If Ray does not
    have them all free, a task that asks for nothing checks what can be checked without using them.
    """
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    program = Path(__file__).with_name("cuda.py").read_text("utf-8")
    open_all = ray.remote(num_cpus=0, max_retries=0)(gpu_tasks.open_all)
    found: dict[str, Any] = {}
    for reserve in (True, False):
        tasks = {}
        for node, survey in surveys.items():
            if not isinstance(found.get(node), list):
                place = NodeAffinitySchedulingStrategy(node, soft=False, _fail_on_unavailable=reserve)
                call = open_all.options(scheduling_strategy=place, num_gpus=survey["offered"] * reserve)
                tasks[node] = call.remote(program, survey["ids"], reserve)
        if tasks:
            ray.wait(list(tasks.values()), num_returns=len(tasks), timeout=gpu_tasks.SECONDS + timeout)
        for node, task in tasks.items():
            try:
                found[node] = ray.get(task, timeout=0)
            except ray.exceptions.RayError as error:
                ray.cancel(task)
                found[node] = f"The task that opens its GPUs failed: {error}"
    return found


def prove(request: dict[str, Any]) -> dict[str, Any]:
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    # Ray would import it only to serialize its models, in 0.1 s, and does without it.
    sys.modules.setdefault("pydantic", None)  # type: ignore[arg-type]
    ray.init(
        address=request["head"], _node_ip_address=request["address"], log_to_driver=False, logging_level=logging.ERROR
    )
    timeout = request["timeout"]

    # No CPU is asked for, so that the proof does not queue behind the users' work.
    @ray.remote(num_cpus=0, max_retries=0)
    def f(i: int) -> int:
        return i * i

    gpu_tasks = _load_gpu_tasks()
    survey = ray.remote(num_cpus=0, max_retries=0)(gpu_tasks.survey)

    def run_on(node: str, function: Any, i: int) -> Any:
        return function.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=False)).remote(i)

    errors = dict.fromkeys(request["prove"], "Ray does not list it as alive.")
    tasks: dict[Any, tuple[str, str]] = {}
    tried: set[str] = set()
    good: list[str] = []
    surveys, addresses = {}, {}
    began = time.monotonic()
    # An address can have two entries: a node that died without a word is listed as alive for a while.
    while errors and time.monotonic() - began < (timeout if tasks else _LISTING_SECONDS):
        for node in ray.nodes():
            address, node_id = node["NodeManagerAddress"], node["NodeID"]
            if node["Alive"] and address in errors and node_id not in tried:
                tried.add(node_id)
                tasks[run_on(node_id, survey, int(node["Resources"].get("GPU", 0)))] = address, node_id
                errors[address] = f"It ran no task within {timeout} s. Check its load, and that its ports are open."
        if not tasks:
            time.sleep(0.2)
            continue
        for task in ray.wait(list(tasks), num_returns=len(tasks), timeout=0.5)[0]:
            address, node_id = tasks.pop(task)
            try:
                if found := ray.get(task):
                    surveys[node_id], addresses[node_id] = found, address
            except ray.exceptions.RayError as error:
                if address in errors:
                    errors[address] = str(error)
            else:
                errors.pop(address, None)
                good.append(node_id)
    answer = [ray.get(run_on(good[i % len(good)], f, i), timeout=timeout) for i in range(4)] if good else []
    gpus = {}
    for node_id, outcomes in _open_gpus(gpu_tasks, surveys, timeout).items():
        if isinstance(outcomes, str):
            errors[addresses[node_id]] = outcomes
        else:
            gpus[addresses[node_id]] = {"survey": surveys[node_id], "outcomes": outcomes}
    return {"answer": answer, "errors": errors, "gpus": gpus, "ray": ray.__version__}


def main() -> None:
    del sys.path[0]
    gc.disable()
    print("\n" + json.dumps(prove(json.load(sys.stdin))), flush=True)
    # Ray disconnects and sends its events at once, and then waits a quarter of a second for its threads.
    threading.Timer(_SHUTDOWN_SECONDS, os._exit, [0]).start()
    sys.modules["ray"].shutdown()
    os._exit(0)


if __name__ == "__main__":
    main()
