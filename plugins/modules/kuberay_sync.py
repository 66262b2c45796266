# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = """
module: kuberay_sync
short_description: Fetch files from the head of a Ray cluster on Kubernetes
description:
  - Fetches C(ray_pull) from the folder of the latest job, or of the job that C(ray_job_id) names, through exec.
author:
  - The rayfleet maintainers
extends_documentation_fragment:
  - rayfleet.cluster.kuberay
"""

EXAMPLES = """
- name: Fetch the results of the latest job
  rayfleet.cluster.kuberay_sync:
    cluster:
      name: research
  vars:
    ray_pull: results
"""
