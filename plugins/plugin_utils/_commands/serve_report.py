"""The health of ray_serve_config's applications, as `up` and `status` print it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...module_utils._ray.serve import Endpoint


def address(endpoint: Endpoint) -> str:
    host = endpoint["host"]
    return f"[{host}]:{endpoint['port']}" if ":" in host else f"{host}:{endpoint['port']}"


def lines(health: Mapping[str, Any]) -> list[str]:
    """`health` is what _ray.serve.health returns."""
    if "error" in health:
        return [f"Serve cannot be asked: {health['error']}"]
    found, endpoint = [], health.get("endpoint")
    for name, each in health.get("applications", {}).items():
        line = f"Serve application {name}: {each['status']}, {each['replicas']} replica{'s' * (each['replicas'] != 1)}"
        if endpoint and each["route"]:
            line += f", at {endpoint['scheme']}://{address(endpoint)}{each['route']} on the head"
        found += [line, *(f"  {cause}" for cause in each["message"].splitlines()[-1:])]
    if endpoint and "HEALTHY" not in health["proxies"]:
        found.append("Serve has no healthy proxy, so no request reaches it.")
    if endpoint and health["public"]:
        found.append(f"WARNING: Serve listens on every address at port {endpoint['port']}, and asks for no token.")
    if health and not health["kept"]:
        found.append(
            "WARNING: An earlier rayfleet started the head. Until you restart it, an application comes back neither "
            "after a crash of Ray nor from zero replicas."
        )
    return found
