"""Asks the tasks of a cluster in containers what they see."""

import json

from lab import api

_EVERYWHERE = """
import json, subprocess, sys, ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy as On
ray.init("auto", log_to_driver=False)
shell = ray.remote(num_cpus=0)(lambda text: subprocess.getoutput(text))
nodes = {node["NodeManagerAddress"]: node["NodeID"] for node in ray.nodes() if node["Alive"]}
tasks = [shell.options(scheduling_strategy=On(node, False)).remote(sys.argv[1]) for node in nodes.values()]
print(json.dumps(dict(zip(nodes, ray.get(tasks)))))
"""


def in_tasks(command, head="head", cluster="ray"):
    """By host, the lines that a shell command prints in a task."""
    done = api.execute(head, [f"/opt/rayfleet/{cluster}/exec", "python3", "-", command], input=_EVERYWHERE, timeout=120)
    names = {host["address"]: name for name, host in api.hosts().items()}
    return {names[address]: text.splitlines() for address, text in json.loads(done.stdout.splitlines()[-1]).items()}
