# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = """
options:
  project:
    description: The project's id. By default E(GOOGLE_CLOUD_PROJECT), then the key file's, then gcloud's choice.
    type: str
  auth:
    description:
      - Where credentials come from.
      - V(auto) takes the file named by E(GOOGLE_APPLICATION_CREDENTIALS), and otherwise gcloud's application default
        credentials. It never calls the metadata server.
    type: str
    choices: [auto, cli, environment, metadata]
    default: auto
  owner:
    description:
      - The value of the mark C(rayfleet-owner). A resource without it is never changed or deleted.
      - Give a cluster's name to have that cluster's C(down) delete the resource too.
    type: str
    default: ansible_module
  state:
    description: Whether it should exist.
    type: str
    choices: [present, absent]
    default: present
requirements:
  - The packages in C(requirements-gcp.txt)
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
  subnet:
    description: The subnet, as C(projects/PROJECT/regions/REGION/subnetworks/NAME). Required when O(state=present).
    type: str
  zones:
    description: Zones of one region, to try in order. Required when O(state=present).
    type: list
    elements: str
    aliases: [zone]
  size:
    description: Machine types to try in order.
    type: list
    elements: str
    default: [e2-standard-2]
  gpu:
    description: The type of GPU to attach to an N1 size, such as V(nvidia-tesla-t4). G2 and A2 sizes have their own.
    type: str
  gpu_count:
    description: How many of that GPU each VM gets.
    type: int
    default: 1
  image:
    description:
      - V(ubuntu), V(ubuntu-22.04), V(ubuntu-arm64), V(ubuntu-nvidia), V(deep-learning), or
        C([projects/PROJECT/]global/images/[family/]NAME).
      - A family is resolved once. Later VMs get the image that the first ones have.
    type: str
    default: ubuntu
  spot:
    description: Use Spot VMs, with a notice of 120 seconds.
    type: bool
    default: false
  preemptible:
    description: With O(spot), use the older kind of Spot VM, which lasts 24 hours at most.
    type: bool
    default: false
  on_demand_fallback:
    description: Pay the full price when no listed size or zone has Spot VMs.
    type: bool
    default: false
  eviction_policy:
    description: What becomes of an evicted Spot VM.
    type: str
    choices: [Delete, Stop]
    default: Delete
  disk_gb:
    description: The boot disk's size in GiB. By default the image's, and at least 30.
    type: int
  disk_type:
    description: The kind of boot disk. By default V(pd-balanced), or GCP's choice on its newer machine series.
    type: str
    choices: [pd-balanced, pd-ssd, pd-standard, hyperdisk-balanced]
  data_disks:
    description: Empty disks that are deleted with the VM. Each has C(size_gb), and may have a C(type) as O(disk_type).
    type: list
    elements: dict
  secure_boot:
    description: Use Secure Boot.
    type: bool
    default: false
  service_account:
    description: The email address of a service account, or V(default). Without one, a VM has no identity.
    type: str
  labels:
    description: Labels to add. Other labels stay.
    type: dict
  metadata:
    description: Instance metadata to add. Other keys stay.
    type: dict
  network_tags:
    description: Network tags to add. Other tags stay.
    type: list
    elements: str
  user:
    description: The login account.
    type: str
    default: ubuntu
  public_keys:
    description: SSH public keys to add to the login account. The project's keys are blocked.
    type: list
    elements: str
  os_login:
    description:
      - Turn OS Login on or off for these VMs. With it on, O(public_keys) is not used.
      - It must be set in a project that has OS Login on.
    type: bool
  startup_script:
    description: A script that runs at each boot. It is given to new VMs, and never counts as a change.
    type: str
  allow_replace:
    description: Delete a VM and make it again if a setting cannot change in place. Otherwise that is an error.
    type: bool
    default: false
"""
