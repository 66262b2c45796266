# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = """
module: ray_visits
short_description: Name the workers of a cloud cluster that the controller must log in to
description:
  - Runs on the controller.
author:
  - The rayfleet maintainers
options:
  surplus:
    description: The addresses of the workers that a shrink removes.
    type: list
    elements: str
    required: true
extends_documentation_fragment:
  - rayfleet.cluster.host
"""

EXAMPLES = """
- name: Name the workers of a cloud cluster that the controller must log in to
  rayfleet.cluster.ray_visits:
    surplus: "{{ rayfleet_surplus }}"
"""

RETURN = """
drain:
  description: The hosts to drain.
  type: list
  returned: success
repair:
  description: The hosts that failed to configure themselves, have old settings or have left.
  type: list
  returned: success
"""
