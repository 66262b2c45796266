#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = """
module: ray_proof
short_description: Have every node run a task
description:
  - Fails, with the cause for each node, unless all workers or C(ray_min_workers) of them do. Prints how to
    connect.
author:
  - The rayfleet maintainers
options:
  without:
    description: On a cloud, the workers that have just been deleted.
    type: list
    elements: str
  nodes:
    description: Set by the action plugin to each node's address and ports.
    type: dict
  settings:
    description: Set by the action plugin to the proving host's settings.
    type: dict
extends_documentation_fragment:
  - rayfleet.cluster.host
"""

EXAMPLES = """
- name: Have every node run a task
  rayfleet.cluster.ray_proof:
"""

from typing import Any

from ..module_utils._host import proof
from ..module_utils._host.changes import Changes
from ..module_utils._module import run_module


def work(params: dict[str, Any], changes: Changes) -> dict[str, Any]:
    return proof.prove(params["settings"], params["nodes"])


def main() -> None:
    run_module({"nodes": {"type": "dict", "required": True}}, work)


if __name__ == "__main__":
    main()
