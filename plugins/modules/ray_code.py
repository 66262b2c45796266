# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = """
module: ray_code
short_description: Check out the user's repositories and copy the mounted files
description:
  - Edits in a checkout are kept, and so is a file that a mount replaces.
author: [The rayfleet maintainers]
options:
  todo:
    description: This host's part of the result of M(rayfleet.cluster.ray_commits).
    type: dict
    required: true
extends_documentation_fragment: [rayfleet.cluster.host, rayfleet.cluster.host.settings]
"""

EXAMPLES = """
- name: Check the settings and probe the hosts
  ansible.builtin.import_role: {name: rayfleet.cluster.ray_host}

- name: Resolve the commits
  rayfleet.cluster.ray_commits:
    settings_var: __ray
    probe_var: __ray_probe
    leader: "{{ __ray_plan.leader }}"
  become: "{{ __ray.become }}"
  run_once: true
  register: code

- name: Place the code
  rayfleet.cluster.ray_code:
    settings: "{{ __ray.settings }}"
    todo: "{{ code.hosts[inventory_hostname] }}"
  become: "{{ __ray.become }}"
  when: inventory_hostname in code.hosts
"""
