"""Runs a task on every node, and fails unless there are as many nodes as its argument says, all alike."""

import platform
import sys

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy


@ray.remote(num_cpus=0)
def identify():
    return ray.get_runtime_context().get_node_id(), platform.python_version(), ray.__version__


ray.init()
alive = [node["NodeID"] for node in ray.nodes() if node["Alive"]]
found = ray.get(
    [identify.options(scheduling_strategy=NodeAffinitySchedulingStrategy(n, False)).remote() for n in alive]
)
print("tasks ran on", found)
assert len({node for node, *_ in found}) == int(sys.argv[1])
assert len({tuple(versions) for _, *versions in found}) == 1
