"""Documentation that the roles' building blocks share."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = """
options: {}
notes:
  - A building block of this collection's roles. Its options follow the roles' needs; use the roles and playbooks.
"""

    SETTINGS = """
options:
  settings:
    description: The host's settings, as M(rayfleet.cluster.ray_settings) returns them.
    type: dict
    required: true
"""

    RESULTS = """
options:
  settings_var:
    description: The variable in which each host has the result of M(rayfleet.cluster.ray_settings).
    type: str
    required: true
  probe_var:
    description: The variable in which each host has the result of M(rayfleet.cluster.ray_probe).
    type: str
    required: true
"""

    SOURCES = """
options:
  index_url:
    description: The package index, in place of that in uv's or pip's settings.
    type: str
  conda_channel:
    description: A mirror of conda-forge.
    type: str
"""
