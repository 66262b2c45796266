# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = """
module: ray_sync
short_description: Push files to a node, or pull them
description:
  - Runs rsync as Ray's user, by the settings C(ray_push), C(ray_pull) and C(ray_sync_*).
author:
  - The rayfleet maintainers
extends_documentation_fragment:
  - rayfleet.cluster.host
  - rayfleet.cluster.command
"""

EXAMPLES = """
- name: Read the settings
  rayfleet.cluster.ray_settings:
  register: node
  vars:
    ray_pull: "~/"
    ray_sync_dest: ~/from-the-head/

- name: Fetch the home of Ray's user
  rayfleet.cluster.ray_sync:
    settings: "{{ node.settings }}"
  become: "{{ node.become }}"
"""
