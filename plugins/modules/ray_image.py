# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = """
module: ray_image
short_description: Prepare a host's disk to become an image
description:
  - The steps of the role C(rayfleet.cluster.ray_image).
author: [The rayfleet maintainers]
options:
  stage:
    description:
      - V(check) refuses the controller and any node of a cluster, and finds the roles of C(ray_image_roles).
      - V(seal) checks the same, searches the disk for secrets, and removes keys, logins, the machine id and logs.
        Nobody can log in afterwards.
      - V(read_lock) only reads the host's lock.
    type: str
    choices: [check, seal, read_lock]
    required: true
  lock:
    description: For V(check), another host's lock, so that this one gets the same versions.
    type: dict
extends_documentation_fragment: [rayfleet.cluster.host, rayfleet.cluster.host.settings]
"""

EXAMPLES = """
- name: Read the settings
  rayfleet.cluster.ray_settings:
  register: __ray

- name: Read the host's lock
  rayfleet.cluster.ray_image:
    settings: "{{ __ray.settings }}"
    stage: read_lock
  become: "{{ __ray.become }}"
"""
