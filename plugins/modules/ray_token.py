# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = """
module: ray_token
short_description: Find or make the cluster's token
description:
  - Asks the head only if the controller's cache does not hold the head's token. Use it with C(no_log).
author: [The rayfleet maintainers]
options:
  plan:
    description: The result of M(rayfleet.cluster.ray_plan).
    type: dict
    required: true
  given:
    description: A token to use in place of any other.
    type: str
extends_documentation_fragment: [rayfleet.cluster.host, rayfleet.cluster.host.settings]
"""

EXAMPLES = """
- name: Check the settings and probe the hosts
  ansible.builtin.import_role: {name: rayfleet.cluster.ray_host}

- name: Find the token
  rayfleet.cluster.ray_token:
    settings: "{{ __ray.settings }}"
    plan: "{{ __ray_plan }}"
  become: "{{ __ray.become }}"
  no_log: true
"""

RETURN = """
token:
  description: The token; empty if tokens are disabled.
  type: str
  returned: success
"""
