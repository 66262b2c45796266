# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = """
module: azure_vm
short_description: One Linux VM on Azure
description:
  - Makes a VM that takes SSH keys only, and waits until it runs. A stopped VM is started.
  - Tags and O(identity) change in place. A VM that fails to start is deleted, with the interface made for it.
author:
  - The rayfleet maintainers
options:
  name:
    description: The VM's name and host name.
    type: str
    required: true
  interface_id:
    description: An existing network interface, which outlives the VM. Give this or O(subnet_id).
    type: str
  subnet_id:
    description: Make an interface in this subnet, with a private address only.
    type: str
extends_documentation_fragment:
  - rayfleet.cluster.azure
  - rayfleet.cluster.azure.machine
"""

EXAMPLES = """
- name: Make the head
  rayfleet.cluster.azure_vm:
    name: research-head
    resource_group: research
    location: westus2
    interface_id: "{{ network.head_interface_id }}"
    public_keys: ["{{ lookup('ansible.builtin.file', '~/.ssh/id_ed25519.pub') }}"]
"""

RETURN = """
id:
  description: The VM's resource id.
  type: str
  returned: when the VM exists
vm_id:
  description: Azure's id of this very machine. A rebuilt VM has another.
  type: str
  returned: when the VM exists
address:
  description: The private address.
  type: str
  returned: when the VM exists
image:
  description: The image, with its exact version.
  type: str
  returned: when the VM exists
"""

from typing import Any

from ..module_utils._azure import bodies, compute, spec, wire
from ..module_utils._azure.arm import NIC, VM, Json
from ..module_utils._azure.module import MACHINE, Task, run_module
from ..module_utils._azure.network import address_of, nic_body, subnet_of
from ..module_utils._cloud import tags
from ..module_utils._cloud.data import dig
from ..module_utils._cloud.model import FAILED, STOPPED, Change, CloudError
from ..module_utils._core.values import InputError

OPTIONS = {**MACHINE, "interface_id": {"type": "str"}, "subnet_id": {"type": "str"}}
FOR_VM = tags.PREFIX + "vm"


def make(task: Task, blueprint: bodies.Blueprint, nic_id: str) -> None:
    own_nic = f"{task.name}-nic" if task.params["subnet_id"] else None
    if own_nic and not task.find(NIC, own_nic):
        body = {
            "location": task.location,
            "tags": {**task.tags, FOR_VM: task.name},
            **nic_body(task.params["subnet_id"]),
        }
        task.arm.put(NIC, own_nic, wire.pruned(body))
    try:
        task.arm.put(VM, task.name, bodies.vm(blueprint, task.name, nic_id))
    except CloudError:
        # Azure keeps a VM whose creation failed, and bills for its parts.
        task.arm.delete(VM, task.name)
        if own_nic:
            task.arm.delete(NIC, own_nic)
        raise


def update(task: Task, found: Json, blueprint: bodies.Blueprint) -> None:
    subject = f"VM {task.name}"
    changes, body = compute.vm_update(subject, found, task.tags, blueprint.machine.identity)
    if task.will(changes):
        task.arm.patch(VM, task.name, body)
    state, _ = bodies.state_of(found)
    if state in (STOPPED, FAILED) and task.will([Change(subject, "state", state, "running")]):
        task.arm.wait(task.arm.act("start", VM, "begin_start", task.name), f"start the {subject}")


def work(task: Task) -> dict[str, Any]:
    params, own_nic = task.params, f"{task.name}-nic"
    if not task.present:
        task.remove(VM)
        # An interface of this name that a network reserved is that network's to delete.
        nic = task.arm.get(NIC, own_nic)
        if nic and tags.owned(nic.get("tags"), task.owner) and nic["tags"].get(FOR_VM) == task.name:
            task.remove(NIC, own_nic)
        return {}
    if bool(params["interface_id"]) == bool(params["subnet_id"]):
        raise InputError("Give exactly one of interface_id and subnet_id.")
    subnet_id = params["subnet_id"] and spec.SUBNET.parse("subnet_id", params["subnet_id"])
    nic_id = params["interface_id"] or task.arm.id(NIC, own_nic)
    found = task.find(VM, expand="instanceView")
    if found:
        attached = dig(found, "properties", "networkProfile", "networkInterfaces", 0, "id")
        inside = subnet_of(task.arm.get_by_id(NIC, attached))
        if attached.lower() != nic_id.lower() or (subnet_id and inside.lower() != subnet_id.lower()):
            raise InputError(
                f"The VM {task.name} is on {attached} and cannot move. Delete it first, with state: absent."
            )
    blueprint, anew = task.blueprint(VM, found)
    if found and not anew:
        update(task, found, blueprint)
    elif not task.check:
        if found:
            task.arm.delete(VM, task.name)
        make(task, blueprint, nic_id)
    found = task.arm.get(VM, task.name)
    if not found:
        return {}
    address = address_of(task.arm.get_by_id(NIC, nic_id))
    return {
        "id": found["id"],
        "vm_id": found["properties"]["vmId"],
        "address": address,
        "image": bodies.image_of(found),
    }


if __name__ == "__main__":
    run_module(OPTIONS, work, needs=["public_keys"])
