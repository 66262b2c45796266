# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = """
module: ray_settings
short_description: Read and check a host's ray_* variables
description:
  - Runs on the controller. Refuses a bad value, a misspelt name and the strategy C(free), and finds the head.
author: [The rayfleet maintainers]
options:
  autoscaler:
    description: On a cloud, whether the head got the rights to run the autoscaler.
    type: bool
extends_documentation_fragment: [rayfleet.cluster.host]
"""

EXAMPLES = """
- name: Read the settings
  rayfleet.cluster.ray_settings:
  register: __ray
"""

RETURN = """
settings:
  description: The typed values, without the secret ones.
  type: dict
  returned: success
head:
  description: The head's name in the inventory, if it is there.
  type: str
  returned: success
become:
  description: Whether work on this host needs root.
  type: bool
  returned: success
for_node:
  description: Whether the play applies the role C(ray_node), so that the probe must check for that too.
  type: bool
  returned: success
phases:
  description: The phases that the run's tags select.
  type: list
  returned: success
"""
