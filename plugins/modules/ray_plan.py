# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = """
module: ray_plan
short_description: Check that the probed hosts make one cluster
description:
  - Runs once, on the controller, and decides what each host needs. Warns of Ansible settings that slow the run.
author: [The rayfleet maintainers]
options:
  head_probe:
    description: The probe of a head that is not in the batch.
    type: dict
  other_probes:
    description: The results of a loop that probed other hosts outside the batch.
    type: list
    elements: dict
    default: []
  token:
    description: The user's C(ray_auth_token).
    type: str
  pool_images:
    description: On a cloud, the container images of all pools.
    type: list
    elements: dict
    default: []
  pool_packages:
    description: On a cloud, the C(ray_pool_pip_packages) of each pool that has some.
    type: list
    elements: list
    default: []
  network:
    description: On a cloud, the range of the cluster's network.
    type: str
extends_documentation_fragment: [rayfleet.cluster.host, rayfleet.cluster.host.results]
"""

EXAMPLES = """
- name: Read the settings
  rayfleet.cluster.ray_settings:
  register: __ray

- name: Probe the host
  rayfleet.cluster.ray_probe:
    settings: "{{ __ray.settings }}"
  become: "{{ __ray.become }}"
  register: __ray_probe

- name: Plan the cluster
  rayfleet.cluster.ray_plan:
    settings_var: __ray
    probe_var: __ray_probe
  run_once: true
"""

RETURN = """
leader:
  description: The host that resolves and keeps the lock.
  type: str
  returned: success
lock:
  description: The lock, if the leader has one for these settings.
  type: dict
  returned: success
work:
  description: By host, what the role C(ray_env) has to do.
  type: dict
  returned: success
routes:
  description: By host, which other host it gets its wheels from, and which it passes them on to.
  type: dict
  returned: success
nodes:
  description: The head's address and ports, the members, and how the nodes start.
  type: dict
  returned: the run starts nodes
"""
