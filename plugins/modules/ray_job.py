# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = """
module: ray_job
short_description: Run a job and show its output
description:
  - Uses Ray's Jobs API on the head, and fails when the job does.
  - The settings C(ray_job_action), C(ray_job_id) and C(ray_detach) have it list, follow or stop jobs, or not wait.
author:
  - The rayfleet maintainers
options:
  entrypoint:
    description: The job's command line.
    type: str
  runtime_env:
    description: The job's runtime environment.
    type: raw
  secrets:
    description: Variables for the job's driver and tasks, which are on no command line and in no listing.
    type: raw
  stream:
    description: Print the job's output as it comes, and leave it out of C(msg). Ignored when Ansible prints JSON.
    type: bool
    default: false
extends_documentation_fragment:
  - rayfleet.cluster.host
  - rayfleet.cluster.command
"""

EXAMPLES = """
- name: Read the settings
  rayfleet.cluster.ray_settings:
  register: node

- name: Run a job and show its output
  rayfleet.cluster.ray_job:
    settings: "{{ node.settings }}"
    entrypoint: python --version
  become: "{{ node.become }}"
"""

RETURN = """
id:
  description: The job's id.
  returned: unless jobs are listed
  type: str
"""
