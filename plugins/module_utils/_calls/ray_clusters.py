"""What the module ray_clusters does on a host."""

from __future__ import annotations

from .._sharing import tenants
from .._system.changes import Changes
from .dispatch import Data


def run(_: Changes) -> Data:
    nodes = tenants.running()
    found = [{**holder, "running": holder["folder"] in nodes} for holder in tenants.everyone()]
    return {"clusters": found, "capacity": tenants.capacity()}
