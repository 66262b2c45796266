# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = """
module: ray_token
short_description: Find or make the cluster's token
description:
  - Asks the head only if the controller's cache does not hold the head's token. Use it with C(no_log).
author:
  - The rayfleet maintainers
options:
  given:
    description: A token to use in place of any other.
    type: str
extends_documentation_fragment:
  - rayfleet.cluster.host
"""

EXAMPLES = """
- name: Find or make the cluster's token
  rayfleet.cluster.ray_token:
"""

RETURN = """
token:
  description: The token; empty if tokens are disabled.
  type: str
  returned: success
"""
