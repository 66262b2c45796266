"""The formats of a pod's template.

`pods` renders format 1, to which `additions` and `safeguards` add for format 2. A running group keeps its format until
its settings or the head's change, so that an upgrade of rayfleet restarts nothing. What a released format renders must
therefore never change.
"""

from __future__ import annotations

from typing import NamedTuple

from .._core.values import InputError
from . import marks, rules
from .pods import Data

LATEST = 2
# The head's memory in format 1, where the file gives none.
FIRST_HEAD_MEMORY = "4Gi"


class Running(NamedTuple):
    """A group as the live object has it."""

    format: int
    fingerprint: str | None
    image: str


def running(live: Data) -> dict[str, Running]:
    """By group. A newer format is refused, since an apply would remove its fields."""
    found = {}
    for name, group in rules.groups(live["spec"].get("rayClusterSpec", live["spec"])).items():
        template = group["template"]
        number = marks.annotation(template, marks.FORMAT) or "1"
        if not number.isdigit() or int(number) > LATEST:
            raise InputError(f"A newer rayfleet made the cluster {live['metadata']['name']}. Upgrade this one.")
        image = template["spec"]["containers"][0].get("image", "")
        found[name] = Running(int(number), marks.annotation(template, marks.TEMPLATE), image)
    return found
