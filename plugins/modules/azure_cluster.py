# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = """
module: azure_cluster
short_description: One stage in the life of a whole Ray cluster on Azure
description:
  - The same as M(rayfleet.cluster.ray_cloud) with the provider V(azure). Its stages and results are described there.
author:
  - The rayfleet maintainers
requirements:
  - The packages in C(requirements-azure.txt)
extends_documentation_fragment:
  - rayfleet.cluster.cloud
"""

EXAMPLES = """
- name: Price a cluster
  rayfleet.cluster.azure_cluster:
    stage: plan
    cluster: {name: research, location: westus2, pools: {gpu: {size: Standard_NC4as_T4_v3, count: 16}}}
"""
