# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = """
module: ray_inventory
short_description: Fail on an inventory without a cluster
description:
  - Runs on the controller. Without it, a playbook would match no host and exit 0.
author:
  - The rayfleet maintainers
options:
  head:
    description: Require a head even where workers could join an existing one, or a cloud could make one.
    type: bool
    default: false
extends_documentation_fragment:
  - rayfleet.cluster.host
"""

EXAMPLES = """
- name: Fail on an inventory without a cluster
  rayfleet.cluster.ray_inventory:
"""
