# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = """
module: azure_network
short_description: The network of a Ray cluster on Azure
description:
  - Makes a virtual network and subnet, a security group that lets in SSH only, a NAT gateway, and a network interface
    for the head with a Standard public address. The interface reserves the head's private address.
  - Makes the resource group if it does not exist. O(state=absent) deletes a group that it made once that is empty.
  - Subnets and rules that others have added are kept.
author:
  - The rayfleet maintainers
options:
  name:
    description: What the names of the parts start with.
    type: str
    required: true
  cidr:
    description: The range of the network; V(10.32.0.0/20) by default. It cannot change later.
    type: str
  subnet:
    description: The id of your own subnet, to use in place of a new network. It is never changed.
    type: str
  public_ip:
    description: Give the head a public address. True by default, unless O(subnet) is set.
    type: bool
  nat:
    description: Make a NAT gateway. True by default, unless O(subnet) is set.
    type: bool
  ssh_cidrs:
    description: Where SSH may come from. Required when O(state=present).
    type: list
    elements: str
extends_documentation_fragment:
  - rayfleet.cluster.azure
"""

EXAMPLES = """
- name: Make a network that the office can reach
  rayfleet.cluster.azure_network:
    name: research
    resource_group: research
    location: westus2
    ssh_cidrs: [203.0.113.0/24]
  register: network
"""

RETURN = """
subnet_id:
  description: The subnet's id.
  type: str
  returned: when O(state=present)
cidr:
  description: The subnet's range.
  type: str
  returned: when O(state=present)
head_interface_id:
  description: The id of the head's network interface.
  type: str
  returned: when O(state=present)
head_address:
  description: The head's private address; empty in check mode until the interface exists.
  type: str
  returned: when O(state=present)
public_address:
  description: The head's public address; empty if there is none.
  type: str
  returned: when O(state=present)
"""

from typing import Any

from ..module_utils._azure import spec
from ..module_utils._azure.arm import IP, NIC
from ..module_utils._azure.module import Task, run_module
from ..module_utils._azure.network import Layout, NetworkState, address_of
from ..module_utils._cloud import tags
from ..module_utils._cloud.data import dig
from ..module_utils._cloud.model import Change
from ..module_utils._core.schema import Cidr, ListOf

OPTIONS = {
    "cidr": {"type": "str"},
    "subnet": {"type": "str"},
    "public_ip": {"type": "bool"},
    "nat": {"type": "bool"},
    "ssh_cidrs": {"type": "list", "elements": "str"},
}


def remove(task: Task, layout: Layout) -> None:
    arm, parts = task.arm, layout.parts()
    for part in reversed(parts):
        task.remove(part.kind, part.name)
    if tags.owned(dig(arm.get_group(), "tags"), task.owner):
        others = {item["id"].lower() for item in arm.everything()} - {arm.id(p.kind, p.name).lower() for p in parts}
        if not others and task.will([Change(f"resource group {arm.group}", "", "present", None)]):
            arm.delete_group()


def work(task: Task) -> dict[str, Any]:
    settings = spec.AzureNetwork.parse({key: task.params[key] for key in ("cidr", "subnet", "public_ip", "nat")})
    cidrs = ListOf(Cidr(), may_be_empty=not task.present).parse("ssh_cidrs", task.params["ssh_cidrs"] or [])
    layout = Layout(task.arm, task.name, task.owner, task.location, settings, cidrs, task.user_tags)
    if not task.present:
        remove(task, layout)
        return {}
    network = NetworkState(layout)
    if task.will(network.changes()):
        network.apply()
    public = task.arm.get(IP, layout.ip_name) if settings.has_public_ip else None
    return {
        "subnet_id": layout.subnet_id,
        "cidr": network.cidr,
        "head_interface_id": task.arm.id(NIC, layout.nic_name),
        "head_address": address_of(network.nic),
        "public_address": dig(public, "properties", "ipAddress") or "",
    }


if __name__ == "__main__":
    run_module(OPTIONS, work, needs=["ssh_cidrs"])
