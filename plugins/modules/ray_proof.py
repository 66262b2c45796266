# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = """
module: ray_proof
short_description: Have every node run a task
description:
  - Fails, with the cause for each node, unless all workers or C(ray_min_workers) of them do. Prints how to
    connect.
author:
  - The rayfleet maintainers
options:
  without:
    description: On a cloud, the workers that have just been deleted.
    type: list
    elements: str
extends_documentation_fragment:
  - rayfleet.cluster.host
"""

EXAMPLES = """
- name: Have every node run a task
  rayfleet.cluster.ray_proof:
"""
