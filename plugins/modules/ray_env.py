# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = """
module: ray_env
short_description: Install a node's environment
description:
  - Builds the locked environment beside the one in use, or adds to an existing environment what it lacks.
author: [The rayfleet maintainers]
options:
  lock:
    description: The lock to install, unless C(ray_env_path) is set.
    type: dict
  ray_version:
    description: The Ray to add to an existing environment.
    type: str
  probe:
    description: The result of M(rayfleet.cluster.ray_probe). A host that has the environment is not contacted again.
    type: dict
  send_wheels:
    description: First send C(ray_wheel_dir) from the controller.
    type: bool
    default: false
  route:
    description:
      - The host to get the wheels from and the hosts to pass them on to, from M(rayfleet.cluster.ray_plan).
      - Without it, the host asks the index.
    type: dict
  login:
    description: The login for a container image's registry, as in C(ray_container_login).
    type: raw
extends_documentation_fragment: [rayfleet.cluster.host, rayfleet.cluster.host.settings, rayfleet.cluster.host.sources]
"""

EXAMPLES = """
- name: Check the settings and probe the hosts
  ansible.builtin.import_role: {name: rayfleet.cluster.ray_host}

- name: Install the head's lock
  rayfleet.cluster.ray_env:
    settings: "{{ __ray.settings }}"
    lock: "{{ __ray_plan.lock }}"
  become: "{{ __ray.become }}"
"""

RETURN = """
python:
  description: The environment's interpreter.
  type: str
  returned: the host was contacted
"""
