# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = """
module: gcp_cluster
short_description: One stage in the life of a whole Ray cluster on GCP
description:
  - The same as M(rayfleet.cluster.ray_cloud) with the provider V(gcp). Its stages and results are described there.
author:
  - The rayfleet maintainers
requirements:
  - The packages in C(requirements-gcp.txt)
extends_documentation_fragment:
  - rayfleet.cluster.cloud
"""

EXAMPLES = """
- name: Check a cluster
  rayfleet.cluster.gcp_cluster:
    stage: plan
    cluster: {name: research, zone: us-central1-a, pools: {gpu: {size: g2-standard-4, count: 16}}}
"""
