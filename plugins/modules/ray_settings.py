# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = """
module: ray_settings
short_description: Read and check a host's ray_* variables
description:
  - Runs on the controller. Refuses a bad value or a misspelt name, and finds the head in the inventory.
author:
  - The rayfleet maintainers
extends_documentation_fragment:
  - rayfleet.cluster.host
"""

EXAMPLES = """
- name: Read and check a host's ray_* variables
  rayfleet.cluster.ray_settings:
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
"""
