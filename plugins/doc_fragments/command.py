"""The options of every module that runs a command on any target."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = """
options:
  target:
    description:
      - Where the cluster runs. By default, what the inventory describes.
      - For V(hosts), which includes the clouds, run the task on the head.
      - For V(slurm), run it on the login node. It reads that host's C(ray_*) variables.
      - For V(kubernetes), run it on the controller. It reads C(rayfleet_kubernetes) and the C(ray_*) variables.
    type: str
    choices: [hosts, slurm, kubernetes]
  settings:
    description: For V(hosts), the host's settings, as M(rayfleet.cluster.ray_settings) returns them.
    type: dict
"""
