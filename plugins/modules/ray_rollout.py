# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = """
module: ray_rollout
short_description: Stop after failures, or plan the order in which nodes start
description:
  - Runs once, on the controller. A failed head always ends the run.
author: [The rayfleet maintainers]
options:
  plan:
    description: The result of M(rayfleet.cluster.ray_plan).
    type: dict
    required: true
  require_workers:
    description: Also require all workers, or C(ray_min_workers) of them.
    type: bool
    default: false
  earlier_batches:
    description: The batches that have run. None of their restarted hosts may have failed.
    type: list
    elements: dict
    default: []
  nodes_var:
    description: The variable in which each host has the result of M(rayfleet.cluster.ray_node), to plan the batches.
    type: str
extends_documentation_fragment: [rayfleet.cluster.host, rayfleet.cluster.host.settings]
"""

EXAMPLES = """
- name: Check the settings and probe the hosts
  ansible.builtin.import_role: {name: rayfleet.cluster.ray_host}

- name: Stop if any host has failed
  rayfleet.cluster.ray_rollout:
    settings: "{{ __ray.settings }}"
    plan: "{{ __ray_plan }}"
    require_workers: true
  run_once: true
"""

RETURN = """
batches:
  description: The hosts of each batch, and whether it interrupts running nodes.
  type: list
  returned: nodes_var is given
"""
