#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = """
module: ray_join
short_description: Have the head serve code and settings to workers that configure themselves
description:
  - Installs a socket-activated service on the head's port 6389.
author:
  - The rayfleet maintainers
options:
  lock:
    description: The cluster's lock.
    type: dict
  known:
    description: The pool of each worker that existed before this run, by address.
    type: dict
    required: true
  offer:
    description: Set by the action plugin to the pools' settings and secrets.
    type: str
  key:
    description: Set by the action plugin to the join key.
    type: str
extends_documentation_fragment:
  - rayfleet.cluster.host
  - rayfleet.cluster.host.settings
"""

EXAMPLES = """
- name: Have the head serve code and settings to workers that configure themselves
  rayfleet.cluster.ray_join:
    settings: "{{ __ray.settings }}"
    known: "{{ __ray_pools.known }}"
"""

RETURN = """
repair:
  description: The known workers that failed to configure themselves, have old settings or have left the cluster.
  type: list
  returned: success
"""

import json
from typing import Any

from ..module_utils._host.changes import Changes
from ..module_utils._join import publish
from ..module_utils._module import run_module


def work(params: dict[str, Any], changes: Changes) -> dict[str, Any]:
    return publish.publish(params["settings"], json.loads(params["offer"]), params["key"], params["known"], changes)


def main() -> None:
    run_module(
        {
            "offer": {"type": "str", "required": True, "no_log": True},
            "key": {"type": "str", "required": True, "no_log": True},
            "known": {"type": "dict", "required": True},
        },
        work,
    )


if __name__ == "__main__":
    main()
