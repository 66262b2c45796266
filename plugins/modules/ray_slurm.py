# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = """
module: ray_slurm
short_description: Submit or cancel the Slurm job that is a Ray cluster
description:
  - Runs on a login node as an ordinary user, and reads the host's C(ray_*) variables.
  - It cancels only the job that it submitted, which it knows by the job's working directory.
author:
  - The rayfleet maintainers
options:
  state:
    description: V(absent) cancels the job, and removes all but its output, results and checkpoints.
    type: str
    choices: [present, absent]
    default: present
extends_documentation_fragment:
  - rayfleet.cluster.host
"""

EXAMPLES = """
- name: Have a cluster of two nodes for two hours
  rayfleet.cluster.ray_slurm:
  vars:
    ray_slurm_nodes: 2
    ray_slurm_time: 2h
"""

RETURN = """
job:
  description: The number of the Slurm job.
  returned: for V(present), once there is a job
  type: str
"""
