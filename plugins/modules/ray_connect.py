# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = """
module: ray_connect
short_description: Connect this machine to a cluster
description:
  - Opens a tunnel, and writes C(env), the tokens and what a shell on the head needs to C(ray_state_dir).
  - With the setting C(ray_disconnect), only closes the tunnel.
author:
  - The rayfleet maintainers
extends_documentation_fragment:
  - rayfleet.cluster.host
  - rayfleet.cluster.command
"""

EXAMPLES = """
- name: Read the settings
  rayfleet.cluster.ray_settings:
  register: node

- name: Open the tunnel
  rayfleet.cluster.ray_connect:
    settings: "{{ node.settings }}"
  become: "{{ node.become }}"
"""

RETURN = """
dashboard:
  description: The dashboard's URL on the controller.
  returned: when a tunnel is open
  type: str
"""
