"""What the module ray_doctor does on a host."""

from __future__ import annotations

from typing import Any

from .._diagnostics import checkup
from .._system.changes import Changes
from .dispatch import Data


def run(_: Changes, step: str, **options: Any) -> Data:
    return checkup.look(**options) if step == "look" else checkup.try_ports(**options)
