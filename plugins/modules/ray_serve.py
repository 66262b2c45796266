# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = """
module: ray_serve
short_description: Keep Ray Serve applications deployed
description:
  - Sends C(ray_serve_config) and its code to a running head, deploys it, and waits until it is healthy.
  - Does nothing if that setting is unset. M(rayfleet.cluster.ray_node) then deletes what this has deployed.
author: [The rayfleet maintainers]
extends_documentation_fragment: [rayfleet.cluster.host, rayfleet.cluster.host.settings]
"""

EXAMPLES = """
- name: Read the settings
  rayfleet.cluster.ray_settings:
  register: __ray

- name: Deploy the applications of ray_serve_config
  rayfleet.cluster.ray_serve:
    settings: "{{ __ray.settings }}"
  become: "{{ __ray.become }}"
"""
