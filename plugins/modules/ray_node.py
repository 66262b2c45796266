# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = """
module: ray_node
short_description: Write a node's account, token, settings, launcher, unit and firewall rules
description:
  - Without O(start), it starts and restarts nothing; M(rayfleet.cluster.ray_service) does.
author:
  - The rayfleet maintainers
options:
  start:
    description: Also start the node. For a cluster that does not run yet, and so has nothing to lose.
    type: bool
    default: false
  address:
    description: The node's address.
    type: str
    required: true
  cluster:
    description: The head and the members, as M(rayfleet.cluster.ray_plan) returns them.
    type: dict
    required: true
  token:
    description: The cluster's token.
    type: str
    required: true
  index_url:
    description: The package index of the jobs on the node.
    type: str
  env_vars:
    description: The user's environment variables.
    type: raw
  python:
    description: The interpreter that check mode would have installed.
    type: str
extends_documentation_fragment:
  - rayfleet.cluster.host
  - rayfleet.cluster.host.settings
"""

EXAMPLES = """
- name: Write a node's account, token, settings, launcher, unit and firewall rules
  rayfleet.cluster.ray_node:
    settings: "{{ __ray.settings }}"
    address: "{{ __ray_probe.address }}"
    cluster: "{{ __ray_plan.cluster }}"
    token: "{{ __ray_token.token }}"
"""

RETURN = """
need:
  description: C(start), C(restart), C(wait), or empty if the node runs with these settings.
  type: str
  returned: success
"""
