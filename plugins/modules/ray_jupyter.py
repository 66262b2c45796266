# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = """
module: ray_jupyter
short_description: Run JupyterLab on the head
description:
  - Installs it beside the node's environment, starts it, and caches its token. Removes it if C(ray_jupyter) is false.
author: [The rayfleet maintainers]
options:
  token:
    description: The user's own login token.
    type: str
  index_url:
    description: The package index.
    type: str
extends_documentation_fragment: [rayfleet.cluster.host, rayfleet.cluster.host.settings]
"""

EXAMPLES = """
- name: Read the settings
  rayfleet.cluster.ray_settings:
  vars: {ray_jupyter: false}
  register: __ray

- name: Remove JupyterLab
  rayfleet.cluster.ray_jupyter:
    settings: "{{ __ray.settings }}"
  become: "{{ __ray.become }}"
"""
