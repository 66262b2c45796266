# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = """
module: ray_proof
short_description: Have every node run a task
description:
  - Runs once, on a node. Fails, with the cause for each node, unless all workers or C(ray_min_workers) of them do.
author: [The rayfleet maintainers]
options:
  cluster:
    description: The cluster as M(rayfleet.cluster.ray_plan) has planned it, for the time at which it ends.
    type: dict
  cloud:
    description:
      - On a cloud, whose workers are not in the play, the C(pools) of C(rayfleet_handover), and the names of the
        workers that were C(existing) before the run, are C(outdated) and have been C(deleted). C(reconfigured_var)
        names the variable that is true on an outdated worker once it has been reconfigured.
    type: dict
extends_documentation_fragment: [rayfleet.cluster.host, rayfleet.cluster.host.results]
"""

EXAMPLES = """
- name: Check the settings and probe the hosts
  ansible.builtin.import_role: {name: rayfleet.cluster.ray_host}

- name: Verify the running cluster
  rayfleet.cluster.ray_proof:
    settings_var: __ray
    probe_var: __ray_probe
  become: "{{ __ray.become }}"
  run_once: true
"""
