# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = """
module: ray_plan
short_description: Check that the probed hosts make one cluster
description:
  - Runs once, on the controller, on the results of M(rayfleet.cluster.ray_probe). Also names the settings
    of Ansible that slow the run.
author:
  - The rayfleet maintainers
extends_documentation_fragment:
  - rayfleet.cluster.host
"""

EXAMPLES = """
- name: Check that the probed hosts make one cluster
  rayfleet.cluster.ray_plan:
"""

RETURN = """
leader:
  description: The host that resolves and keeps the lock.
  type: str
  returned: success
lock:
  description: The lock, if the leader has one for these settings.
  type: dict
  returned: success
cluster:
  description: The head's address and ports, and the members' addresses.
  type: dict
  returned: success
"""
