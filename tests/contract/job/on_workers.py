"""Has every node write a file by a relative path. Arguments: its text, seconds to wait, and the nodes to await."""

import sys
import time
from pathlib import Path

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy


@ray.remote(num_cpus=0)
def write(text):
    Path("parts").mkdir(exist_ok=True)
    Path("parts/part.txt").write_text(text)


ray.init()
while sys.argv[3:] and len(ray.nodes()) < int(sys.argv[3]):
    time.sleep(0.2)
places = [NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in ray.nodes() if node["Alive"]]
ray.get([write.options(scheduling_strategy=place).remote(sys.argv[1]) for place in places])
print(f"wrote on {len(places)} nodes", flush=True)
time.sleep(float(sys.argv[2]))
