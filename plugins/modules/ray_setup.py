#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = """
module: ray_setup
short_description: Run the user's setup commands
description:
  - Runs those that have not yet succeeded on this host with this environment.
author:
  - The rayfleet maintainers
options:
  env_vars:
    description: The user's environment variables.
    type: raw
  python:
    description: The interpreter that check mode would have installed.
    type: str
extends_documentation_fragment:
  - rayfleet.cluster.host
  - rayfleet.cluster.host.settings
"""

EXAMPLES = """
- name: Run the user's setup commands
  rayfleet.cluster.ray_setup:
    settings: "{{ __ray.settings }}"
"""

from typing import Any

from ..module_utils._core import values
from ..module_utils._host import setup
from ..module_utils._host.changes import Changes
from ..module_utils._module import run_module


def work(params: dict[str, Any], changes: Changes) -> dict[str, Any]:
    setup.run_pending(params["settings"], values.variables("env_vars", params["env_vars"]), changes, params["python"])
    return {}


def main() -> None:
    run_module({"env_vars": {"type": "raw", "no_log": True}, "python": {"type": "str"}}, work)


if __name__ == "__main__":
    main()
