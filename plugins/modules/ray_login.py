# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = """
module: ray_login
short_description: Wait until a new VM lets the controller log in
description:
  - Fails at once on a changed host key.
author:
  - The rayfleet maintainers
options:
  timeout:
    description: Seconds to wait, 600 at most.
    type: int
    required: true
extends_documentation_fragment:
  - rayfleet.cluster.host
"""

EXAMPLES = """
- name: Wait until a new VM lets the controller log in
  rayfleet.cluster.ray_login:
    timeout: "{{ ray_join_timeout }}"
"""
