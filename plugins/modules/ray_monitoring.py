# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = """
module: ray_monitoring
short_description: Write the files for a Prometheus and a Grafana server
description:
  - Writes into C(ray_monitoring_dir), and touches neither server's own configuration.
author: [The rayfleet maintainers]
options:
  head:
    description: What M(rayfleet.cluster.ray_metrics) returned with its content. Without it, the files are removed.
    type: dict
  on_head:
    description: This host is the head, and so reaches a dashboard on loopback.
    type: bool
    default: false
extends_documentation_fragment: [rayfleet.cluster.host, rayfleet.cluster.host.settings]
"""

EXAMPLES = """
- name: Read the settings
  rayfleet.cluster.ray_settings:
  register: __ray

- name: Remove the files
  rayfleet.cluster.ray_monitoring:
    settings: "{{ __ray.settings }}"
  become: "{{ __ray.become }}"
"""
