# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = """
module: ray_login
short_description: Wait until a new VM lets the controller log in
description:
  - Fails at once on a changed host key.
author: [The rayfleet maintainers]
options:
  timeout:
    description: Seconds to wait, 600 at most.
    type: int
    required: true
extends_documentation_fragment: [rayfleet.cluster.host]
"""

EXAMPLES = """
- name: Wait for SSH
  rayfleet.cluster.ray_login:
    timeout: 300
"""
