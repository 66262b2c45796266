# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = """
module: gcp_network
short_description: The network of a Ray cluster on GCP
description:
  - Makes a VPC network and subnet, a router with Cloud NAT, and a reservation of the head's private address.
  - Makes firewall rules by which VMs with RV(node_tag) reach each other, and SSH reaches the one with RV(head_tag).
author:
  - The rayfleet maintainers
options:
  name:
    description: What the names of the parts start with, of up to 50 characters.
    type: str
    required: true
  region:
    description: The region, such as V(us-central1).
    type: str
    required: true
  cidr:
    description: The range of the subnet; V(10.32.0.0/20) by default. It cannot change later.
    type: str
  subnet:
    description:
      - Your own subnet, as C(projects/PROJECT/regions/REGION/subnetworks/NAME), to use in place of a new network.
      - It may be in a shared VPC, and is never changed.
    type: str
  public_ip:
    description:
      - Whether the head will have a public address. True by default, unless O(subnet) is set.
      - In your own network, such a head gets a rule that closes all but SSH to outsiders.
    type: bool
  nat:
    description: Make a Cloud NAT gateway. True by default, unless O(subnet) is set.
    type: bool
  firewall:
    description: Make the firewall rules. True by default, unless O(subnet) is set and O(public_ip) is not.
    type: bool
  ssh_cidrs:
    description: Where SSH may come from. Required when O(state=present).
    type: list
    elements: str
extends_documentation_fragment:
  - rayfleet.cluster.gcp
"""

EXAMPLES = """
- name: Make a network that the office can reach
  rayfleet.cluster.gcp_network:
    name: research
    region: us-central1
    ssh_cidrs: [203.0.113.0/24]
  register: network
"""

RETURN = """
subnet:
  description: The subnet's path.
  type: str
  returned: when O(state=present)
cidr:
  description: The subnet's range.
  type: str
  returned: when O(state=present)
head_address:
  description: The private address that is reserved for the head; empty in check mode until it is.
  type: str
  returned: when O(state=present)
node_tag:
  description: The network tag for every VM.
  type: str
  returned: when O(state=present)
head_tag:
  description: The further network tag for the head.
  type: str
  returned: when O(state=present)
"""

from typing import Any

from ..module_utils._cloud.model import Change
from ..module_utils._core.schema import Cidr, ListOf
from ..module_utils._gcp import spec
from ..module_utils._gcp.api import named
from ..module_utils._gcp.module import Task, run_module
from ..module_utils._gcp.network import Layout, NetworkState, existing

SETTINGS = {
    "cidr": {"type": "str"},
    "subnet": {"type": "str"},
    "public_ip": {"type": "bool"},
    "nat": {"type": "bool"},
    "firewall": {"type": "bool"},
}
OPTIONS = {**SETTINGS, "region": {"type": "str", "required": True}, "ssh_cidrs": {"type": "list", "elements": "str"}}


def work(task: Task) -> dict[str, Any]:
    region = spec.REGION.parse("region", task.params["region"])
    settings = spec.GcpNetwork.parse({key: task.params[key] for key in SETTINGS})
    spec.check_subnet("subnet", settings.subnet, region)
    cidrs = ListOf(Cidr(), may_be_empty=not task.present).parse("ssh_cidrs", task.params["ssh_cidrs"] or [])
    layout = Layout(task.api, task.name, region, settings, cidrs)
    if not task.present:
        for path in reversed(existing(layout)):
            if task.will([Change(named(path), "", "present", None)]):
                task.api.delete(path)
        return {}
    network = NetworkState(layout)
    if task.will(network.changes()):
        network.apply()
    return {
        "subnet": layout.subnet,
        "cidr": network.cidr,
        "head_address": network.address,
        "node_tag": layout.node_tag,
        "head_tag": layout.head_tag,
    }


if __name__ == "__main__":
    run_module(OPTIONS, work, needs=["ssh_cidrs"])
