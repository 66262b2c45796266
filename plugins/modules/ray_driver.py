# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = """
module: ray_driver
short_description: Install NVIDIA's driver if necessary, and wait until it shows every GPU
description:
  - A driver that works is kept. The module never reboots; it says when the caller should.
author: [The rayfleet maintainers]
extends_documentation_fragment: [rayfleet.cluster.host, rayfleet.cluster.host.settings]
"""

EXAMPLES = """
- name: Read the settings
  rayfleet.cluster.ray_settings:
  register: __ray

- name: Install the driver
  rayfleet.cluster.ray_driver:
    settings: "{{ __ray.settings }}"
  become: "{{ __ray.become }}"
"""

RETURN = """
reboot:
  description: Why the host must reboot before the module is run again; empty if it need not.
  type: str
  returned: success
"""
