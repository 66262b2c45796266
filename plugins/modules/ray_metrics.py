# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = """
module: ray_metrics
short_description: Ask the head for what Prometheus and Grafana need
description:
  - Changes nothing. Fails if the head does not run.
author: [The rayfleet maintainers]
options:
  content:
    description: Also return the token and the dashboards. The task must then have C(no_log).
    type: bool
    default: false
extends_documentation_fragment: [rayfleet.cluster.host, rayfleet.cluster.host.settings]
"""

EXAMPLES = """
- name: Read the settings
  rayfleet.cluster.ray_settings:
  register: __ray

- name: Check that Ray lists its nodes for Prometheus
  rayfleet.cluster.ray_metrics:
    settings: "{{ __ray.settings }}"
  become: "{{ __ray.become }}"
"""
