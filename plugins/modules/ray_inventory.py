# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = """
module: ray_inventory
short_description: Refuse an inventory, a limit or a setting that a playbook cannot act on
description:
  - Runs on the controller. Without it, a playbook would match no host and exit 0.
author:
  - The rayfleet maintainers
options:
  command:
    description: The playbook that is about to run.
    type: str
    required: true
    choices: [up, down, status, connect, submit, sync, logs, doctor, bake, convert]
extends_documentation_fragment:
  - rayfleet.cluster.host
"""

EXAMPLES = """
- name: Fail on an inventory without a cluster
  rayfleet.cluster.ray_inventory:
    command: up
"""
