# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = """
module: ray_node_info
short_description: Gather from one host what a report on the whole cluster needs
description:
  - Changes nothing. Register the result, and give the variable's name to the module that makes the report.
  - Except for V(clusters), a host that cannot be reached does not fail the task. The report names it.
author:
  - The rayfleet maintainers
options:
  gather:
    description:
      - V(clusters) on the host, with their owners and shares, for M(rayfleet.cluster.ray_status).
      - V(logs), for M(rayfleet.cluster.ray_logs).
      - A V(checkup) of the host, or whether it reaches the V(ports) of its peers, for M(rayfleet.cluster.ray_doctor).
    type: str
    choices: [clusters, logs, checkup, ports]
    required: true
  settings:
    description: For V(logs) and V(checkup), the host's settings, as M(rayfleet.cluster.ray_settings) returns them.
    type: dict
  ports:
    description: For V(ports), the host's entry in the C(ports) that M(rayfleet.cluster.ray_doctor) returns.
    type: list
    elements: list
    default: []
extends_documentation_fragment:
  - rayfleet.cluster.host
"""

EXAMPLES = """
- name: List every cluster on the host
  rayfleet.cluster.ray_node_info:
    gather: clusters
"""

RETURN = """
info:
  description: What was gathered, or the C(error) that prevented it.
  returned: success, except for V(logs) in check mode
  type: dict
"""
