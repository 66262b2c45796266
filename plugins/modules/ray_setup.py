# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = """
module: ray_setup
short_description: Run the user's setup commands
description:
  - Runs those that have not yet succeeded on this host with this environment.
  - A command that installs an older Ray fails, and the Ray from before it is put back.
author: [The rayfleet maintainers]
options:
  env_vars:
    description: The user's environment variables.
    type: raw
  index_url:
    description: The package index from which Ray is put back.
    type: str
  python:
    description: The interpreter that check mode would have installed.
    type: str
extends_documentation_fragment: [rayfleet.cluster.host, rayfleet.cluster.host.settings]
"""

EXAMPLES = """
- name: Read the settings
  rayfleet.cluster.ray_settings:
  register: __ray

- name: Run the setup commands
  rayfleet.cluster.ray_setup:
    settings: "{{ __ray.settings }}"
  become: "{{ __ray.become }}"
"""
