# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = """
module: aks_node_pool
short_description: A node pool in an AKS cluster, of Spot VMs by default
description:
  - Makes a Linux user pool that AKS's cluster autoscaler sizes. An evicted Spot node is deleted.
  - The taint and label that AKS gives a Spot pool, and the number of nodes of the moment, never count as a change.
  - It does not look at what runs on the pool. AKS drains the nodes of a pool that is deleted.
author:
  - The rayfleet maintainers
options:
  name:
    description: The pool's name, of up to 12 lower-case letters and digits.
    type: str
    required: true
  size:
    description: The VM size, or sizes to try in order. By default, those with 2 cores and 8 GiB of several series.
    type: list
    elements: str
  zones:
    description: The availability zones to spread the nodes over.
    type: list
    elements: str
  spot:
    description: Use Spot VMs.
    type: bool
    default: true
  max_price:
    description: The most to pay for a Spot node, in US dollars an hour. By default, up to the on-demand price.
    type: float
  disk_gb:
    description: The size of a node's OS disk in GiB. By default AKS chooses.
    type: int
  min:
    description: The fewest nodes.
    type: int
    default: 0
  initial:
    description: How many nodes a new pool starts with. By default O(min).
    type: int
  max:
    description: The most nodes. Required when O(state=present).
    type: int
  labels:
    description: All of the nodes' labels, besides AKS's own. Without it, those of an existing pool stay.
    type: dict
  taints:
    description: All of the nodes' taints as C(key=value:effect), besides AKS's own. Without it, they stay.
    type: list
    elements: str
  tags:
    description: Tags to add. Other tags stay.
    type: dict
  owner:
    description:
      - The value of the tag C(rayfleet-owner). A pool without it is never changed or deleted.
    type: str
    default: ansible_module
  allow_replace:
    description: Delete the pool and make it again if a setting cannot change in place. Otherwise that is an error.
    type: bool
    default: false
extends_documentation_fragment:
  - rayfleet.cluster.aks
"""

EXAMPLES = """
- name: Add up to four Spot GPU nodes
  rayfleet.cluster.aks_node_pool:
    resource_group: research
    cluster: shared
    name: t4
    size: [Standard_NC4as_T4_v3, Standard_NC8as_T4_v3]
    max: 4
"""

RETURN = """
id:
  description: The pool's resource id.
  type: str
  returned: when O(state=present)
size:
  description: The VM size that it has.
  type: str
  returned: when O(state=present)
node_selector:
  description: What a pod needs to run on this pool and no other.
  type: dict
  returned: when O(state=present)
tolerations:
  description: What a pod needs to tolerate the pool's taints.
  type: list
  elements: dict
  returned: when O(state=present)
"""

from typing import Any

from ..module_utils._aks import bodies, spec, workloads
from ..module_utils._aks.module import COMMON, Task
from ..module_utils._aks.pools import Pools
from ..module_utils._cloud import module, tags
from ..module_utils._cloud.model import Change
from ..module_utils._cloud.spec import Counted
from ..module_utils._core.schema import ListOf, Text
from ..module_utils._core.values import refuse
from ..module_utils._kubernetes.kinds import KEY, LABEL, LABELS

OPTIONS: dict[str, Any] = {
    **module.OPTIONS,
    **COMMON,
    "size": {"type": "list", "elements": "str"},
    "zones": {"type": "list", "elements": "str"},
    "spot": {"type": "bool", "default": True},
    "max_price": {"type": "float"},
    "disk_gb": {"type": "int"},
    "min": {"type": "int", "default": 0},
    "initial": {"type": "int"},
    "max": {"type": "int"},
    "labels": {"type": "dict"},
    "taints": {"type": "list", "elements": "str"},
    "tags": {"type": "dict"},
    "allow_replace": {"type": "bool", "default": False},
}
TAINT = Text(
    f"{KEY.pattern}(={LABEL.pattern})?:(NoSchedule|PreferNoSchedule|NoExecute)", "Use a taint such as a=b:NoSchedule"
)


def desired_pool(task: Task, name: str) -> bodies.DesiredPool:
    params = task.params
    nodes = spec.Nodes.parse({key: params[key] for key in ("size", "zones", "max_price", "disk_gb")})
    nodes.check_price("", params["spot"])
    bounds = Counted.parse({key: params[key] for key in ("min", "initial", "max")}).bounds
    if not bounds[2]:
        raise refuse("max", 0, "Use 1 or more")
    labels = None if params["labels"] is None else LABELS.parse("labels", params["labels"])
    taints = None if params["taints"] is None else ListOf(TAINT).parse("taints", params["taints"])
    marks = tags.make(params["owner"], task.aks.tags)
    return bodies.DesiredPool(name, "", nodes, params["spot"], bounds, marks, labels=labels, taints=taints)


def work(task: Task) -> dict[str, Any]:
    name = spec.NODE_POOL.parse("name", task.params["name"])
    desired = desired_pool(task, name) if task.present else None
    client = task.connect()
    if not desired and not client.read():
        return {}
    client.require()
    pools = Pools(client, task.params["owner"])
    if not task.check:
        pools.settle([name])
    if not desired:
        if pools.find(name) and task.will([Change(bodies.subject(name), "", "present", None)]):
            client.delete(name)
        return {}
    step = pools.plan(desired, task.params["allow_replace"], "allow_replace")
    if task.will(step.changes):
        pools.apply([step])
    kept = [] if step.anew or desired.taints is not None else (step.found or {}).get("nodeTaints") or []
    taints = sorted({*kept, *(desired.taints or ()), *([bodies.SPOT_TAINT] if desired.spot else [])})
    return {
        "id": f"{client.cluster['id']}/agentPools/{name}",
        "size": step.size,
        "node_selector": {bodies.POOL_LABEL: name},
        "tolerations": [workloads.toleration(taint) for taint in taints],
    }


if __name__ == "__main__":
    module.run(OPTIONS, ["max"], Task, work)
