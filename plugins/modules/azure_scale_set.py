# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = """
module: azure_scale_set
short_description: A scale set of identical Linux VMs on Azure
description:
  - Makes a Flexible scale set whose VMs have private addresses only, and waits until they run.
  - VMs that fail to start are deleted. Those that did start are kept, and the task fails with Azure's message.
  - Shrinking deletes stopped VMs first, then the newest. Nothing is drained.
author:
  - The rayfleet maintainers
options:
  name:
    description: The scale set's name, of up to 35 characters.
    type: str
    required: true
  subnet_id:
    description: The VMs' subnet. Required when O(state=present).
    type: str
  count:
    description: How many VMs there should be. Leave it out when something else scales the set; a new set is then empty.
    type: int
  remove:
    description: Names of VMs to delete, before O(count) is applied.
    type: list
    elements: str
    default: []
extends_documentation_fragment:
  - rayfleet.cluster.azure
  - rayfleet.cluster.azure.machine
"""

EXAMPLES = """
- name: Make four Spot workers
  rayfleet.cluster.azure_scale_set:
    name: research-gpu
    resource_group: research
    location: westus2
    subnet_id: "{{ network.subnet_id }}"
    size: Standard_NC4as_T4_v3
    spot: true
    count: 4
    public_keys: ["{{ lookup('ansible.builtin.file', '~/.ssh/id_ed25519.pub') }}"]
  register: workers
"""

RETURN = """
id:
  description: The scale set's resource id.
  type: str
  returned: when O(state=present)
vms:
  description: The set's VMs, oldest first, each with C(name), C(vm_id), C(address) and C(state).
  type: list
  elements: dict
  returned: when O(state=present)
"""

from typing import Any

from ..module_utils._azure import bodies, compute, spec
from ..module_utils._azure.arm import NIC, SET, Json
from ..module_utils._azure.module import MACHINE, Task, run_module
from ..module_utils._cloud.model import FAILED, STOPPED, Change, CloudError
from ..module_utils._cloud.spec import MAX_POOL
from ..module_utils._core import values

OPTIONS = {
    **MACHINE,
    "subnet_id": {"type": "str"},
    "count": {"type": "int"},
    "remove": {"type": "list", "elements": "str", "default": []},
}


def members(task: Task) -> list[Json]:
    found = compute.present(compute.set_members(task.arm, {"id": task.arm.id(SET, task.name)}))
    return sorted(found, key=lambda vm: (vm["properties"].get("timeCreated", ""), vm["name"]))


def remove(task: Task, names: list[str]) -> None:
    task.arm.wait(compute.begin_remove(task.arm, task.name, names), f"delete VMs of {task.name}")


def sweep(task: Task, new: bool) -> None:
    vms = members(task) if task.arm.get(SET, task.name) else []
    failed = [vm["name"] for vm in vms if bodies.state_of(vm)[0] == FAILED]
    if new and len(failed) == len(vms):
        task.arm.delete(SET, task.name)
    elif failed:
        remove(task, failed)


def resize(task: Task, count: int | None) -> None:
    subject, vms = f"scale set {task.name}", members(task)
    kept = [vm for vm in vms if vm["name"] not in task.params["remove"] and bodies.state_of(vm)[0] != FAILED]
    kept = sorted(kept, key=lambda vm: bodies.state_of(vm)[0] == STOPPED)[:count]
    surplus = sorted({vm["name"] for vm in vms} - {vm["name"] for vm in kept})
    if task.will([Change(f"VM {name}", "", "present", None) for name in surplus]):
        remove(task, surplus)
    if count and count > len(kept) and task.will([Change(subject, "count", len(kept), count)]):
        # In this order, a change between the two readings fails the request.
        found = task.find(SET) or {}
        vms = compute.set_members(task.arm, found)
        if (lacking := count - len(compute.present(vms))) > 0:
            task.arm.wait(compute.begin_grow(task.arm, found, vms, lacking), f"grow the {subject}")
        if extra := [vm["name"] for vm in members(task)[count:]]:
            remove(task, extra)


def work(task: Task) -> dict[str, Any]:
    if not task.present:
        task.remove(SET)
        return {}
    arm, count = task.arm, task.params["count"]
    count = None if count is None else values.count("count", count, 0, MAX_POOL)
    subnet_id = spec.SUBNET.parse("subnet_id", task.params["subnet_id"])
    found = task.find(SET)
    if found and bodies.subnet_of(found).lower() != subnet_id.lower():
        raise values.refuse(
            "subnet_id", subnet_id, f"The set is in {bodies.subnet_of(found)} and cannot move: delete it first"
        )
    blueprint, anew = task.blueprint(SET, found)
    try:
        if found and not anew:
            if task.will(compute.tag_changes(f"scale set {task.name}", found, task.tags)):
                arm.patch(SET, task.name, {"tags": {**found["tags"], **task.tags}})
            resize(task, count)
        elif not task.check:
            if found:
                arm.delete(SET, task.name)
            arm.put(SET, task.name, bodies.scale_set(blueprint, task.name, subnet_id, count or 0))
    except CloudError:
        if not task.check:
            sweep(task, new=not found)
        raise
    vms = members(task) if found or not task.check else []
    addresses = compute.addresses(arm.list(NIC))
    return {
        "id": arm.id(SET, task.name),
        "vms": [
            {
                "name": vm["name"],
                "vm_id": vm["properties"]["vmId"],
                "address": addresses.get(vm["id"].lower(), ""),
                "state": bodies.state_of(vm)[0],
            }
            for vm in vms
        ],
    }


if __name__ == "__main__":
    run_module(OPTIONS, work, needs=["subnet_id", "public_keys"], longest_name=35)
