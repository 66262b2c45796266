# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = """
module: ray_probe
short_description: Look at a host
description:
  - Changes nothing. Fails if Ray cannot run on the host, for instance because a port is busy or the disk is
    full.
  - The one exception is a head that accepts calls without its token. With O(for_node), it is stopped, and
    the task fails.
author:
  - The rayfleet maintainers
options:
  index_url:
    description: The package index of the jobs on the node.
    type: str
  env_vars:
    description: The user's environment variables, to compare with the node's.
    type: raw
  for_node:
    description: Also choose the node's address and check its ports and account.
    type: bool
    default: false
  ssh:
    description: The C(address) and C(port) that the controller connects to.
    type: dict
    default: {}
  peer:
    description: The host is a head outside this run, and is only asked what it has.
    type: bool
    default: false
extends_documentation_fragment:
  - rayfleet.cluster.host
  - rayfleet.cluster.host.settings
"""

EXAMPLES = """
- name: Look at a host
  rayfleet.cluster.ray_probe:
    settings: "{{ __ray.settings }}"
"""

RETURN = """
settled:
  description: Whether the node runs with these settings, given the head, members and token that it has.
  type: bool
  returned: success
host:
  description: The platform, and the versions of Python and glibc.
  type: dict
  returned: success
address:
  description: The node's address.
  type: str
  returned: success
installed:
  description: The id of the lock that is installed.
  type: str
  returned: success
running:
  description: Whether a node of this cluster runs here.
  type: bool
  returned: success
"""
