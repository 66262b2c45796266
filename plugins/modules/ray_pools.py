# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = """
module: ray_pools
short_description: Check the settings of a cloud cluster before any VM exists
description:
  - Runs on the controller, and puts a join key into its cache if there is none.
author: [The rayfleet maintainers]
options:
  turn:
    description:
      - Fail while another run is changing the cluster in another way, and wait for one that wants the same.
      - The later tasks of M(rayfleet.cluster.ray_cloud) then keep other runs away while they change it.
    type: bool
    default: false
extends_documentation_fragment: [rayfleet.cluster.host]
"""

EXAMPLES = """
- name: Check the settings of the head and each pool
  rayfleet.cluster.ray_pools:
"""

RETURN = """
settings:
  description: The head's settings.
  type: dict
  returned: success
known:
  description: The pool of each worker that exists, by address.
  type: dict
  returned: success
"""
