# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = """
module: ray_logs
short_description: Write a cluster's logs to one archive, without secrets
description:
  - Run it once. The archive is C(ray_logs_dest) on the controller.
  - With the setting C(ray_logs_follow), prints that log as it grows, until it is interrupted.
author:
  - The rayfleet maintainers
options:
  node_logs:
    description:
      - For V(hosts), the variable in which each has registered the V(logs) of M(rayfleet.cluster.ray_node_info).
    type: str
extends_documentation_fragment:
  - rayfleet.cluster.host
  - rayfleet.cluster.command
"""

EXAMPLES = """
- name: Read the settings
  rayfleet.cluster.ray_settings:
  register: node

- name: Fetch each host's logs
  rayfleet.cluster.ray_node_info:
    gather: logs
    settings: "{{ node.settings }}"
  become: "{{ node.become }}"
  register: fetched

- name: Write the archive
  rayfleet.cluster.ray_logs:
    settings: "{{ node.settings }}"
    node_logs: fetched
  run_once: true
"""

RETURN = """
path:
  description: The archive.
  returned: when one is written
  type: str
exit_code:
  description: The Slurm job's exit code, or null if Slurm ended it without warning.
  returned: on Slurm, with C(ray_logs_follow)
  type: int
"""
