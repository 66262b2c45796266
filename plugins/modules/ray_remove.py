# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = """
module: ray_remove
short_description: Take a cluster off a host
description:
  - Stops the node and removes what rayfleet made. Files that jobs wrote stay.
  - It crosses no mount, follows no link, and works on a full disk.
author:
  - The rayfleet maintainers
options:
  heads:
    description: The addresses of this cluster's head. A node that runs under another head is refused.
    type: list
    elements: str
extends_documentation_fragment:
  - rayfleet.cluster.host
  - rayfleet.cluster.host.settings
"""

EXAMPLES = """
- name: Take a cluster off a host
  rayfleet.cluster.ray_remove:
    settings: "{{ __ray.settings }}"
"""

RETURN = """
removed:
  description: The parts of the cluster that were removed, in words.
  type: list
  elements: str
  returned: success
remains:
  description: The C(path) and the C(reason) of each thing that was left, such as a mount or the files of jobs.
  type: list
  elements: dict
  returned: success
"""
