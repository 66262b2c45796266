# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = """
module: ray_status
short_description: List a cluster's nodes
description:
  - Prints a table, and writes status.json on the controller. It logs in to no worker.
  - Also shows recent evictions, lost nodes and scaling decisions, with their reasons.
author:
  - The rayfleet maintainers
options:
  workers:
    description: For V(hosts), the inventory's workers. Those that Ray does not know are listed as missing.
    type: list
    elements: str
    default: []
  clusters:
    description:
      - The variable in which each host has registered the V(clusters) of M(rayfleet.cluster.ray_node_info).
      - With it, those clusters are listed in place of the nodes, and written to clusters.json.
    type: str
extends_documentation_fragment:
  - rayfleet.cluster.host
  - rayfleet.cluster.command
"""

EXAMPLES = """
- name: Read the settings
  rayfleet.cluster.ray_settings:
  register: node

- name: List the nodes
  rayfleet.cluster.ray_status:
    settings: "{{ node.settings }}"
  become: "{{ node.become }}"
"""
