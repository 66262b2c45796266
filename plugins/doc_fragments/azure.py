# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = """
options:
  resource_group:
    description: The resource group.
    type: str
    required: true
  location:
    description: The region, such as V(westus2). Required when O(state=present).
    type: str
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
  owner:
    description:
      - The value of the tag C(rayfleet-owner). A resource without it is never changed or deleted.
      - Give a cluster's name to have that cluster's C(down) delete the resource too.
    type: str
    default: ansible_module
  tags:
    description: Tags to add. Other tags stay.
    type: dict
  state:
    description: Whether it should exist.
    type: str
    choices: [present, absent]
    default: present
requirements:
  - The packages in C(requirements-azure.txt)
attributes:
  check_mode:
    description: Predicts changes with reading calls only.
    support: full
  diff_mode:
    description: Shows each setting that changes.
    support: full
"""

    MACHINE = """
options:
  size:
    description: The VM size. By default, one with 2 cores and 8 GiB that the subscription may have.
    type: str
  zone:
    description: The availability zone. By default Azure chooses.
    type: str
  image:
    description:
      - V(ubuntu), V(ubuntu-22.04), V(ubuntu-arm64), V(hpc), V(dsvm), a URN, or the id of a gallery or managed image.
      - C(latest) is resolved once, when the resource is made.
    type: str
    default: ubuntu
  spot:
    description: Use Spot VMs.
    type: bool
    default: false
  eviction_policy:
    description: What becomes of an evicted Spot VM.
    type: str
    choices: [Delete, Deallocate]
    default: Delete
  max_price:
    description: The most to pay for a Spot VM, in US dollars an hour; V(-1) for no cap.
    type: float
    default: -1
  disk_gb:
    description: The OS disk's size in GiB. By default the image's.
    type: int
  disk_type:
    description: The kind of OS disk.
    type: str
    choices: [Standard_LRS, StandardSSD_LRS, Premium_LRS, StandardSSD_ZRS, Premium_ZRS]
    default: StandardSSD_LRS
  data_disks:
    description: Empty disks that are deleted with the VM. Each has C(size_gb), and may have a C(type) as O(disk_type).
    type: list
    elements: dict
  trusted_launch:
    description: Use Secure Boot and a virtual TPM.
    type: bool
    default: false
  identity:
    description: The id of a user-assigned identity.
    type: str
  user:
    description: The login account. Passwords are always off.
    type: str
    default: ubuntu
  public_keys:
    description: SSH public keys of the login account. Required when O(state=present).
    type: list
    elements: str
  custom_data:
    description: Text for cloud-init. It is used when the resource is made, and never counts as a change.
    type: str
  allow_replace:
    description: Delete the resource and make it again if a setting cannot change in place. Otherwise that is an error.
    type: bool
    default: false
"""
