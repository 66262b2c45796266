# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = """
module: ray_removed
short_description: Say what was removed from the hosts and what remains
description:
  - Runs once, on the controller, after M(rayfleet.cluster.ray_remove).
author:
  - The rayfleet maintainers
options:
  cluster:
    description: The cluster's name.
    type: str
    required: true
extends_documentation_fragment:
  - rayfleet.cluster.host
"""

EXAMPLES = """
- name: Say what was removed and what remains
  rayfleet.cluster.ray_removed:
    cluster: ray
  run_once: true
"""

RETURN = """
msg:
  description: A few lines, in which hosts with the same outcome are named together.
  type: raw
  returned: success
"""
