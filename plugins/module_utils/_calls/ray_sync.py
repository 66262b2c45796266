"""What the module ray_sync does on a host."""

from __future__ import annotations

from .._daily import access
from .._host.changes import Changes
from .._host.layout import Layout
from .dispatch import Data


def run(changes: Changes, settings: Data) -> Data:
    node = access.for_rsync(Layout(settings), changes)
    return {**node, "mounts": access.mounts_in_dest(settings, node["home"])}
