#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = """
module: ray_job
short_description: Run a job and show its output
description:
  - Uses Ray's Jobs API on the head, and fails when the job does.
author:
  - The rayfleet maintainers
options:
  entrypoint:
    description: The job's command line.
    type: str
  runtime_env:
    description: The job's runtime environment.
    type: raw
  job:
    description: Set by the action plugin to the request.
    type: str
  archive:
    description: Set by the action plugin to the working directory as a zip file on the head.
    type: path
extends_documentation_fragment:
  - rayfleet.cluster.host
  - rayfleet.cluster.host.settings
"""

EXAMPLES = """
- name: Run a job and show its output
  rayfleet.cluster.ray_job:
    settings: "{{ __ray.settings }}"
    entrypoint: "python train.py"
"""

import json
from typing import Any

from ..module_utils._host import jobs
from ..module_utils._host.changes import Changes
from ..module_utils._module import run_module


def work(params: dict[str, Any], changes: Changes) -> dict[str, Any]:
    changes.note("run the job")
    return jobs.submit(params["settings"], json.loads(params["job"]), params["archive"])


def main() -> None:
    run_module({"job": {"type": "str", "required": True, "no_log": True}, "archive": {"type": "path"}}, work)


if __name__ == "__main__":
    main()
