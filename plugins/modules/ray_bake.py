# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = """
module: ray_bake
short_description: One stage of baking a cloud cluster's images
description:
  - The steps of the playbook C(rayfleet.cluster.bake). They run on the controller, with a cluster file as inventory.
  - V(plan) names the images and finds those that exist. It deletes builders that an earlier bake left.
  - V(start) boots a builder for each image that is missing.
  - V(finish) captures the builders that were sealed, and deletes all of them.
author:
  - The rayfleet maintainers
options:
  stage:
    description: The step.
    type: str
    choices: [plan, start, finish]
    required: true
  plan:
    description: RV(plan) from the stage before. Required by V(start) and V(finish).
    type: dict
  error_variable:
    description:
      - For V(finish), the name of a variable of each builder that says what failed there, and is empty if nothing did.
      - A builder that lacks the variable counts as failed.
    type: str
"""

EXAMPLES = """
- name: Find the images that are missing
  rayfleet.cluster.ray_bake:
    stage: plan
  check_mode: true
"""

RETURN = """
notices:
  description: Lines that say which images exist and which are to be baked.
  type: list
  elements: str
  returned: for V(plan)
plan:
  description: What the next stage needs. Its form may change between releases.
  type: dict
  returned: for V(plan) and V(start)
use_head_lock:
  description: Whether the images should get the package versions of the running cluster's head.
  type: bool
  returned: for V(plan)
hosts:
  description: The builders, each with its C(name), C(group), C(pool), C(address) and connection variables.
  type: list
  elements: dict
  returned: for V(start)
lock_host:
  description: The builder that boots an existing image, whose package versions the others should get; or null.
  type: str
  returned: for V(start)
"""
