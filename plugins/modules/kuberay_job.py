# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = """
module: kuberay_job
short_description: Run, follow, list or stop jobs of a Ray cluster on Kubernetes
description:
  - Uses Ray's Jobs API through a port-forward, as C(ray_entrypoint) and C(ray_job_action) say.
author:
  - The rayfleet maintainers
options:
  stream:
    description: Print the job's output as it comes.
    type: bool
    default: false
extends_documentation_fragment:
  - rayfleet.cluster.kuberay
"""

EXAMPLES = """
- name: Run a job, and wait for its end
  rayfleet.cluster.kuberay_job:
    cluster:
      name: research
      pools: {cpu: {count: 4}}
  vars:
    ray_entrypoint: python --version
"""

RETURN = """
id:
  description: The job's id.
  returned: unless jobs are listed
  type: str
"""
