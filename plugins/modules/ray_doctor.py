# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = """
module: ray_doctor
short_description: Report what is wrong with a cluster
description:
  - Run it once. It changes nothing, and fails if it finds a problem.
author:
  - The rayfleet maintainers
options:
  checkups:
    description:
      - For V(hosts), the variable in which each has registered the V(checkup) of M(rayfleet.cluster.ray_node_info).
    type: str
  plan_ports:
    description:
      - Make no report, and only choose from O(checkups) the ports that each host is to try.
      - The head tries every worker. A worker tries the head and a few workers of each pool.
    type: bool
    default: false
  port_checks:
    description: For V(hosts), the variable in which each has registered that module's V(ports).
    type: str
  quota:
    description: On a cloud, the variable in which localhost has registered the check of the quota.
    type: str
extends_documentation_fragment:
  - rayfleet.cluster.host
  - rayfleet.cluster.command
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

- name: Choose the ports that each host is to try
  rayfleet.cluster.ray_doctor:
    checkups: examined
    plan_ports: true
  run_once: true

- name: Report the findings
  rayfleet.cluster.ray_doctor:
    settings: "{{ node.settings }}"
    checkups: examined
  run_once: true
"""

RETURN = """
ports:
  description: For each host that has peers, the value for the option C(ports) of M(rayfleet.cluster.ray_node_info).
  returned: with O(plan_ports)
  type: dict
"""
