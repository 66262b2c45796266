# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = """
module: ray_inventory
short_description: Refuse an inventory, a limit, a tag or a setting that a playbook cannot act on
description:
  - Runs once, on the controller. Without it, a playbook could match no host and exit 0.
author: [The rayfleet maintainers]
options:
  command:
    description: The name of the playbook that is about to run, such as V(up).
    type: str
    required: true
  target:
    description: The target whose plays were imported when the run began.
    type: str
    choices: [hosts, cloud, scheduler]
extends_documentation_fragment: [rayfleet.cluster.host]
"""

EXAMPLES = """
- name: Fail on an inventory without a cluster
  rayfleet.cluster.ray_inventory:
    command: up
  run_once: true
"""

RETURN = """
head:
  description: The host to add to the groups C(ray_head) and C(rayfleet_gateway).
  type: str
  returned: the plays need it
workers:
  description: The hosts to add to C(ray_workers), unless C(ask_head) says that only the head knows them.
  type: list
  returned: the inventory has its own group names
"""
