# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = """
options:
  stage:
    description:
      - What to do. V(quota) only reads, and reports what would stop V(plan) without failing.
      - V(inspect) only reads, and returns what V(destroy) would disturb, for M(rayfleet.cluster.ray_guard).
      - V(stop) deletes the workers and stops the head. V(start) starts a stopped head alone.
      - Five minutes after the playbook has ended, a head that is still alone and unused is stopped again.
    type: str
    required: true
    choices: [plan, create, settle, shrink, inspect, destroy, stop, start, quota]
  cluster:
    description: The content of a cluster file.
    type: dict
    required: true
  plan:
    description: RV(plan) from the stage before. Required by V(create), V(settle) and V(shrink).
    type: dict
  join_key:
    description: The secret in new workers' boot script. Required where O(plan) is. It never counts as a change.
    type: str
  only_join_key:
    description: Whether the head has no join key from an earlier run, so that pools which exist must be given this one.
    type: bool
    default: false
  record:
    description: For V(stop), the C(record) that V(start), an earlier V(stop) or the head has returned.
    type: list
    elements: raw
  images:
    description: For V(plan), the baked images to look for, as C(rayfleet.cluster.ray_pools) names them.
    type: dict
  jupyter:
    description: For V(plan), the C(port) of a public JupyterLab on the head, and the C(cidrs) to open it to.
    type: dict
  allow_replace:
    description: For V(plan), accept changes that replace workers, or that restart or rebuild the head.
    type: raw
    default: false
  take_over:
    description: For every stage that reads the VMs first, accept somebody else's cluster that lacks your SSH key.
    type: raw
    default: false
  for_run:
    description: For V(plan), mark new VMs as made by C(run), and give the head the rights to end the cluster.
    type: bool
    default: false
  cost:
    description:
      - For V(plan) and V(destroy), the head's count of the cost. V(plan) holds it against C(max_cost) in O(settings),
        and V(destroy) ends with its total.
    type: dict
  min_workers:
    description: For V(plan), the fewest workers that count as success. By default, all.
    type: raw
  settings:
    description:
      - For V(plan) and V(quota), the head's C(ray_*) variables without that prefix. C(autoscaler), C(idle_minutes),
        C(max_hours), C(max_cost), C(storage_path) and C(bucket_mounts) decide which identities and roles the VMs get.
        Without this option none is made or changed.
      - V(destroy) reads the last two, to find the roles on the buckets.
    type: dict
  state_dir:
    description: Where an SSH key is made if you have none. By default C(~/.rayfleet/NAME).
    type: path
attributes:
  check_mode:
    description: Predicts changes with reading calls only.
    support: full
  diff_mode:
    description: V(create) shows all that the plan changes, and V(stop) and V(destroy) what goes.
    support: full
"""
