# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = """
module: ray_removal
short_description: Report what was removed, and clear the controller's cache
description:
  - Runs once, on the controller.
author: [The rayfleet maintainers]
options:
  results_var:
    description: The variable in which each host has the result of M(rayfleet.cluster.ray_node) with C(state=absent).
    type: str
  clear_cache:
    description: Delete the cluster's files in C(ray_state_dir), because its head is gone.
    type: bool
    default: false
extends_documentation_fragment: [rayfleet.cluster.host, rayfleet.cluster.host.settings]
"""

EXAMPLES = """
- name: Read the settings
  rayfleet.cluster.ray_settings:
  register: __ray

- name: Preview the removal
  rayfleet.cluster.ray_node:
    settings: "{{ __ray.settings }}"
    state: absent
  become: "{{ __ray.become }}"
  check_mode: true
  register: removed

- name: Say what would be removed
  rayfleet.cluster.ray_removal:
    settings: "{{ __ray.settings }}"
    results_var: removed
  check_mode: true
  run_once: true
"""
