# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = """
module: ray_eviction
short_description: Install and start the eviction watcher
description:
  - Removes it instead if C(ray_eviction_watch) is false.
author: [The rayfleet maintainers]
extends_documentation_fragment: [rayfleet.cluster.host, rayfleet.cluster.host.settings]
"""

EXAMPLES = """
- name: Read the settings
  rayfleet.cluster.ray_settings:
  vars: {ray_eviction_watch: false}
  register: __ray

- name: Remove the watcher
  rayfleet.cluster.ray_eviction:
    settings: "{{ __ray.settings }}"
  become: true
"""
