# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = """
module: ray_select
short_description: Select the workers of a cloud cluster to drain or reconfigure
description:
  - Runs on the controller.
author: [The rayfleet maintainers]
options:
  surplus:
    description: The addresses of the workers that a shrink removes.
    type: list
    elements: str
    required: true
  outdated:
    description: The names that M(rayfleet.cluster.ray_join) has returned.
    type: list
    elements: str
    default: []
extends_documentation_fragment: [rayfleet.cluster.host]
"""

EXAMPLES = """
- name: Find the worker that has an address
  rayfleet.cluster.ray_select:
    surplus: [10.32.0.5]
"""

RETURN = """
drain:
  description: The hosts to drain.
  type: list
  returned: success
reconfigure:
  description: The outdated hosts that stay in the cluster.
  type: list
  returned: success
"""
