# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = """
module: ray_join
short_description: Have the head serve code and settings to workers that configure themselves
description:
  - Installs a socket-activated service on the head's port 6389.
  - The head and new workers refuse the SSH keys that have left the cluster file's C(ssh.public_keys).
author: [The rayfleet maintainers]
options:
  probe:
    description: The head's result of M(rayfleet.cluster.ray_probe).
    type: dict
    required: true
  plan:
    description: The result of M(rayfleet.cluster.ray_plan).
    type: dict
    required: true
  token:
    description: The cluster's token.
    type: str
    required: true
  lock:
    description: The cluster's lock.
    type: dict
  known:
    description: The pool of each worker that existed before this run, by address.
    type: dict
    required: true
  listed_keys:
    description: The SSH keys that the head had recorded before this run, which may have replaced it.
    type: list
    elements: str
    default: []
extends_documentation_fragment: [rayfleet.cluster.host, rayfleet.cluster.host.settings]
"""

EXAMPLES = """
- name: Bring up the cluster
  ansible.builtin.import_playbook: rayfleet.cluster.up

- name: Ask the head for the outdated workers
  hosts: ray_head
  gather_facts: false
  tasks:
    - name: Publish the same settings again
      rayfleet.cluster.ray_join:
        settings: "{{ __ray.settings }}"
        plan: "{{ __ray_plan }}"
        probe: "{{ __ray_probe }}"
        token: "{{ __ray_token.token }}"
        lock: "{{ __ray_lock.lock | default(__ray_plan.lock) }}"
        known: "{{ hostvars.localhost.__ray_pools.known }}"
      become: true
"""

RETURN = """
first:
  description: Whether the head had no settings for workers before, and so knows only this controller's join key.
  type: bool
  returned: success
outdated:
  description: The known workers that failed to configure themselves, have old settings or have left the cluster.
  type: list
  returned: success
refused_keys:
  description: The SSH keys that the workers must refuse, or null if the cluster file has never listed one.
  type: list
  returned: success
"""
