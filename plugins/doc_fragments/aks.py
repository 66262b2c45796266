# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = """
options:
  resource_group:
    description: The resource group of the AKS cluster.
    type: str
    required: true
  cluster:
    description: The name of the AKS cluster, which must exist.
    type: str
    required: true
  subscription:
    description: The subscription's id. By default E(AZURE_SUBSCRIPTION_ID), or the Azure CLI's choice.
    type: str
  auth:
    description:
      - Where credentials come from.
      - V(auto) takes a service principal or workload identity from the environment, and otherwise the Azure CLI.
        It never tries a managed identity.
    type: str
    choices: [auto, cli, environment, workload_identity, managed_identity]
    default: auto
  state:
    description: Whether it should exist.
    type: str
    choices: [present, absent]
    default: present
requirements:
  - The packages in C(requirements-aks.txt)
attributes:
  check_mode:
    description: Predicts changes with reading calls only.
    support: full
  diff_mode:
    description: Shows each setting that changes, and no credential.
    support: full
"""
