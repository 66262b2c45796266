"""Writes results as scripts do: beside itself, in the current folder, and from a task."""

import sys
from pathlib import Path

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy


@ray.remote(num_cpus=0)
def evaluate():
    Path("results/score.txt").write_text(f"score of {Path('results/model.pt').read_text()}")


results = Path(__file__).parent / "results"
results.mkdir()
(results / "model.pt").write_text(sys.argv[1])
here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
ray.get(evaluate.options(scheduling_strategy=here).remote())
print("the driver reads:", Path("results/score.txt").read_text())
