# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = """
module: ray_wheels
short_description: Copy the controller's wheel folder to a host
description:
  - For hosts that reach no package index.
author:
  - The rayfleet maintainers
extends_documentation_fragment:
  - rayfleet.cluster.host
  - rayfleet.cluster.host.settings
"""

EXAMPLES = """
- name: Copy the controller's wheel folder to a host
  rayfleet.cluster.ray_wheels:
    settings: "{{ __ray.settings }}"
"""
