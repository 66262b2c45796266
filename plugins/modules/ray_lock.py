# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = """
module: ray_lock
short_description: Resolve one Python and one set of packages for all nodes
description:
  - Keeps a lock that exists, and only adds what new kinds of host need.
author: [The rayfleet maintainers]
options:
  hosts:
    description: Each kind of host, as M(rayfleet.cluster.ray_probe) describes it.
    type: list
    elements: dict
    required: true
  send_wheels:
    description: First send C(ray_wheel_dir) from the controller.
    type: bool
    default: false
  login:
    description: The login for a container image's registry, as in C(ray_container_login).
    type: raw
extends_documentation_fragment: [rayfleet.cluster.host, rayfleet.cluster.host.settings, rayfleet.cluster.host.sources]
"""

EXAMPLES = """
- name: Check the settings and probe the hosts
  ansible.builtin.import_role: {name: rayfleet.cluster.ray_host}

- name: Resolve the lock
  rayfleet.cluster.ray_lock:
    settings: "{{ __ray.settings }}"
    hosts: "{{ __ray_plan.hosts }}"
  become: "{{ __ray.become }}"
  run_once: true
"""

RETURN = """
lock:
  description: The exact Python, and the packages for each platform.
  type: dict
  returned: success
"""
