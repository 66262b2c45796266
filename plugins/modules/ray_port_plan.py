# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = """
module: ray_port_plan
short_description: Choose the ports that each host tries
description:
  - The head tries every worker. A worker tries the head and a few workers of each pool.
author:
  - The rayfleet maintainers
options:
  checkups:
    description: The variable in which each host has registered the V(checkup) of M(rayfleet.cluster.ray_node_info).
    type: str
    required: true
extends_documentation_fragment:
  - rayfleet.cluster.host
"""

EXAMPLES = """
- name: Read the settings
  rayfleet.cluster.ray_settings:
  register: node

- name: Examine each host
  rayfleet.cluster.ray_node_info:
    gather: checkup
    settings: "{{ node.settings }}"
  become: "{{ node.become }}"
  register: examined

- name: Choose the ports
  rayfleet.cluster.ray_port_plan:
    checkups: examined
  run_once: true
"""

RETURN = """
ports:
  description: For each host that has peers, the value for the option C(ports) of M(rayfleet.cluster.ray_node_info).
  returned: success
  type: dict
"""
