"""Leaves a detached actor on a worker, which writes `late` once it finds a file `go`."""

import threading
import time
from pathlib import Path

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy


@ray.remote(num_cpus=0)
class Writer:
    def start(self):
        Path("first").write_text("1")
        threading.Thread(target=self.write).start()

    def write(self):
        while not Path("go").exists():
            time.sleep(0.1)
        Path("late").write_text("3")
        Path("go").unlink()


ray.init(namespace="contract")
own = ray.get_runtime_context().get_node_id()
worker = next(node["NodeID"] for node in ray.nodes() if node["Alive"] and node["NodeID"] != own)
there = NodeAffinitySchedulingStrategy(worker, soft=False)
ray.get(Writer.options(name="writer", lifetime="detached", scheduling_strategy=there).remote().start.remote())
