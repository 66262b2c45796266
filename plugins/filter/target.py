# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = """
name: target
short_description: The kind of target that an inventory describes
description:
  - The playbooks C(up) and C(down) use it to import only that target's plays.
author:
  - The rayfleet maintainers
options:
  _input:
    description: The variable C(groups).
    type: dict
    required: true
"""

EXAMPLES = """
- name: Name the target
  ansible.builtin.debug:
    msg: "{{ groups | rayfleet.cluster.target }}"
"""

RETURN = """
_value:
  description: V(cloud), V(scheduler) for Slurm and Kubernetes, or V(hosts).
  type: str
"""

from collections.abc import Callable

from ..plugin_utils._ansible.host_limit import target_of


class FilterModule:
    def filters(self) -> dict[str, Callable[..., str]]:
        return {"target": target_of}
