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
