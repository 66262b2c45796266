"""Prints what a task finds on each node."""

import json
import os

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy


@ray.remote(num_gpus=1)
def look():
    return {name: os.environ.get(name) for name in ("GREETING", "ODD", "CUDA_VISIBLE_DEVICES", "SLURM_JOB_ID")}


ray.init()
nodes = [node["NodeID"] for node in ray.nodes()]
found = ray.get([look.options(scheduling_strategy=NodeAffinitySchedulingStrategy(n, False)).remote() for n in nodes])
with open(os.path.join(os.environ["RAYFLEET_STORAGE_PATH"], "look.json"), "w") as file:
    json.dump(dict(zip(nodes, found)), file)
print("looked at", len(nodes), "nodes")
