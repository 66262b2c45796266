# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = """
module: ray_probe
short_description: Look at a host before anything is changed
description:
  - Fails if Ray cannot run on the host, for instance because a port is busy or the disk is full.
  - It changes nothing, except that it stops a head that accepts calls without its token, and then fails.
author: [The rayfleet maintainers]
options:
  scope:
    description:
      - V(host) reports what the host has. V(node) also chooses and reserves the node's address and ports, and refuses
        to restart a busy head. V(restart) makes only that last check, and V(release) ends a reservation.
      - V(head) and V(peer) ask a host that is not in the batch. V(peer) reads that host's own settings.
      - V(turn) only takes this run's turn at such a head, and warns if that cannot be reached.
    type: str
    choices: [host, node, restart, release, head, peer, turn]
    default: host
  settings:
    description: The result of M(rayfleet.cluster.ray_settings). Required unless the scope is V(peer).
    type: dict
  settings_var:
    description:
      - The variable in which each host has registered its settings.
      - With it, a play that has the role ray_node fails on the head while another run wants something else.
    type: str
  env_vars:
    description: The user's environment variables, to compare with the node's.
    type: raw
  index_url:
    description: The package index of the jobs on the node.
    type: str
  check_token:
    description: For V(head), also check that it refuses calls without the token.
    type: bool
    default: false
extends_documentation_fragment: [rayfleet.cluster.host]
"""

EXAMPLES = """
- name: Read the settings
  rayfleet.cluster.ray_settings:
  register: __ray

- name: Probe the host
  rayfleet.cluster.ray_probe:
    settings: "{{ __ray.settings }}"
  become: "{{ __ray.become }}"
"""

RETURN = """
settled:
  description: Whether the node runs with these settings, given the head, members and token that it has.
  type: bool
  returned: scope is node
address:
  description: The node's address.
  type: str
  returned: scope is node or peer, or the host has a node
installed:
  description: The id of the lock that is installed.
  type: str
  returned: success
running:
  description: Whether a node of this cluster runs here.
  type: bool
  returned: success
"""
