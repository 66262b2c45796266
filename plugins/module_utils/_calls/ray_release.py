"""What the module ray_release does on a host."""

from __future__ import annotations

from .._system.changes import Changes
from .._system.layout import Layout
from .dispatch import Data


def run(_: Changes, settings: Data) -> None:
    Layout(settings).end_lease()
