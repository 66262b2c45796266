"""A cluster's nodes, as status.json and as a table. Pure."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ..module_utils._core import ports


def merge(listed: Sequence[Mapping[str, Any]], expected: Mapping[str, Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Ray's nodes under their inventory names, and the inventory's hosts that Ray does not know as `missing`."""
    by_address = {node["address"]: node for node in listed}
    nodes = []
    for name, host in expected.items():
        missing = {"address": host["address"], "role": host["role"], "pool": host["pool"], "state": "missing"}
        node = by_address.pop(host["address"], {**missing, "resources": {}})
        error = host.get("error") if node["state"] != "alive" else None
        nodes.append({"name": name, **node, **({"error": error} if error else {})})
    nodes += [{"name": None, **node} for node in by_address.values() if node["state"] != "dead"]
    return sorted(nodes, key=lambda node: node["role"] != "head")


def _resources(resources: Mapping[str, float]) -> str:
    sizes = {"memory": "memory", "object_store_memory": "store"}
    order = sorted(resources, key=lambda name: (name not in ("CPU", "GPU"), name in sizes, name))
    return ", ".join(
        f"{resources[name] / 2**30:.1f}GiB {sizes[name]}" if name in sizes else f"{resources[name]:g} {name}"
        for name in order
    )


def table(nodes: Sequence[Mapping[str, Any]]) -> str:
    rows = [("HOST", "ADDRESS", "ROLE", "POOL", "STATE", "RESOURCES")]
    rows += [
        (
            node["name"] or "(not listed)",
            node["address"],
            node["role"],
            node["pool"],
            node["state"],
            _resources(node["resources"]),
        )
        for node in nodes
    ]
    widths = [max(map(len, column)) for column in zip(*rows)]
    lines = ["  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip() for row in rows]
    problems = [f"{node['name'] or node['address']}: {node['error']}" for node in nodes if node.get("error")]
    return "\n".join(lines + problems)


def expected(settings: Mapping[str, Any], address: str) -> dict[str, Any]:
    """A node that should be there. Its ports are those that others use, each with whether it must be open by now."""
    named = ports.named(settings)
    later = (named["agent_grpc"], named["agent_http"], settings["worker_ports"][0])
    used = [[named["raylet"], True], [named["object_manager"], True], *([port, False] for port in later)]
    return {"address": address, "role": settings["role"], "pool": settings["pool"], "ports": used}
