#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = """
module: ray_wheels
short_description: Copy the controller's wheel folder to a host
description:
  - For hosts that reach no package index.
author:
  - The rayfleet maintainers
options:
  archive:
    description: Set by the action plugin to the folder as a zip file on the host.
    type: path
extends_documentation_fragment:
  - rayfleet.cluster.host
  - rayfleet.cluster.host.settings
"""

EXAMPLES = """
- name: Copy the controller's wheel folder to a host
  rayfleet.cluster.ray_wheels:
    settings: "{{ __ray.settings }}"
"""

from typing import Any

from ..module_utils._host import wheels
from ..module_utils._host.changes import Changes
from ..module_utils._module import run_module


def work(params: dict[str, Any], changes: Changes) -> dict[str, Any]:
    wheels.unpack(params["settings"], params["archive"], changes)
    return {}


def main() -> None:
    run_module({"archive": {"type": "path"}}, work)


if __name__ == "__main__":
    main()
