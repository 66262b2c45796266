# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = """
module: azure_autoscale
short_description: Let Azure scale a scale set by CPU, memory or credits
description:
  - Azure scales out when any rule says so, and in only when all the rules that remove VMs agree.
  - Azure cannot see GPUs or Ray's queue, and does not drain the VMs that it removes.
author:
  - The rayfleet maintainers
options:
  name:
    description: The setting's name. A scale set can have one setting only.
    type: str
    required: true
  scale_set_id:
    description: The scale set's resource id. Required when O(state=present).
    type: str
  min:
    description: The fewest VMs. An empty set has no load, so Azure would never scale it out.
    type: int
    default: 1
  initial:
    description: The number of VMs that Azure goes up to when it has no metrics. By default O(min).
    type: int
  max:
    description: The most VMs. Required when O(state=present).
    type: int
  rules:
    description: Up to 10 rules. By default, one VM more after 10 minutes above 80% CPU, one fewer after 30 below 20%.
    type: list
    elements: dict
    suboptions:
      metric:
        description: What to watch, averaged over the set. V(cpu) and V(free_memory) are percentages.
        type: str
        choices: [cpu, free_memory, free_memory_bytes, credits_remaining, credits_consumed]
        default: cpu
      above:
        description: Act when the metric is above this. Give this or O(rules[].below).
        type: float
      below:
        description: Act when the metric is below this.
        type: float
      minutes:
        description: How many minutes to average over, from 5 to 720.
        type: int
        default: 10
      change:
        description: How many VMs to add; a negative number removes.
        type: int
        required: true
      cooldown:
        description: Minutes to wait before the next change.
        type: int
        default: 5
extends_documentation_fragment:
  - rayfleet.cluster.azure
"""

EXAMPLES = """
- name: Add workers when memory runs short
  rayfleet.cluster.azure_autoscale:
    name: research-cpu
    resource_group: research
    location: westus2
    scale_set_id: "{{ workers.id }}"
    max: 10
    rules:
      - {metric: free_memory, below: 15, change: 2}
      - {metric: free_memory, above: 70, minutes: 30, change: -1}
"""

RETURN = """
id:
  description: The setting's resource id.
  type: str
  returned: when O(state=present)
"""

from typing import Any

from ..module_utils._azure import bodies, spec, wire
from ..module_utils._azure.arm import AUTOSCALE
from ..module_utils._azure.module import Task, run_module

RULE = {
    "metric": {"type": "str", "choices": list(spec.METRICS), "default": "cpu"},
    "above": {"type": "float"},
    "below": {"type": "float"},
    "minutes": {"type": "int", "default": 10},
    "change": {"type": "int", "required": True},
    "cooldown": {"type": "int", "default": 5},
}
OPTIONS = {
    "scale_set_id": {"type": "str"},
    "min": {"type": "int", "default": 1},
    "initial": {"type": "int"},
    "max": {"type": "int"},
    "rules": {"type": "list", "elements": "dict", "options": RULE},
}
DEFAULT_RULES = [{"above": 80, "minutes": 10, "change": 1}, {"below": 20, "minutes": 30, "change": -1}]


def work(task: Task) -> dict[str, Any]:
    if not task.present:
        task.remove(AUTOSCALE)
        return {}
    params = task.params
    pool = spec.AzurePool.parse(
        {**{key: params[key] for key in ("min", "initial", "max")}, "autoscale_rules": params["rules"] or DEFAULT_RULES}
    )
    body = bodies.autoscale(task.location, task.tags, params["scale_set_id"], pool.bounds, pool.autoscale_rules)
    found = task.find(AUTOSCALE)
    if task.will(wire.changes(f"autoscale setting {task.name}", found, body)):
        task.arm.put(AUTOSCALE, task.name, wire.merged(found, body))
    return {"id": task.arm.id(AUTOSCALE, task.name)}


if __name__ == "__main__":
    run_module(OPTIONS, work, needs=["scale_set_id", "max"])
