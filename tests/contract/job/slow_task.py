"""A task on each worker writes `first`, waits for a file `go`, and writes `last`. Arguments: its CPUs, and how many
seconds the job then lasts."""

import sys
import time
from pathlib import Path

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy


@ray.remote(num_cpus=float(sys.argv[1]))
def write():
    Path("first").write_text("1")
    while not Path("go").exists():
        time.sleep(0.1)
    Path("last").write_text("2")


ray.init()
own = ray.get_runtime_context().get_node_id()
workers = [node["NodeID"] for node in ray.nodes() if node["Alive"] and node["NodeID"] != own]
ray.get([write.options(scheduling_strategy=NodeAffinitySchedulingStrategy(each, False)).remote() for each in workers])
time.sleep(float(sys.argv[2]))
