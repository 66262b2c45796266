"""Every cluster on this host, for ray_all_clusters."""

from __future__ import annotations

from typing import Any

from .._sharing import tenants


def read() -> dict[str, Any]:
    nodes = tenants.running()
    found = [{**holder, "running": holder["folder"] in nodes} for holder in tenants.everyone()]
    return {"clusters": found, "capacity": tenants.capacity()}
