# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = """
module: ray_service
short_description: Start a node, or drain and restart it if its settings have changed
description:
  - Waits until a worker has joined, or until a head accepts workers.
author: [The rayfleet maintainers]
options:
  state:
    description: With V(stopped), the node is drained and stays out of the cluster.
    type: str
    choices: [started, stopped]
    default: started
  head_ports:
    description: The head's ports that a worker must reach.
    type: list
    elements: int
    default: []
extends_documentation_fragment: [rayfleet.cluster.host, rayfleet.cluster.host.settings]
"""

EXAMPLES = """
- name: Read the settings
  rayfleet.cluster.ray_settings:
  register: __ray

- name: Start the node
  rayfleet.cluster.ray_service:
    settings: "{{ __ray.settings }}"
  become: "{{ __ray.become }}"
"""
