"""What a run on SSH hosts would do to the running cluster, in the guard's terms. Pure."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...module_utils._ray import guard
from ...module_utils._ray.guard import Disruption


def of_hosts(
    head: str | None, address: str, probes: Mapping[str, Mapping[str, Any]], new_token: bool
) -> tuple[Disruption, str] | None:
    """The disruption, and the host that can tell what it would end. `address` is that of the head after the run.

    A head whose own settings restart it has asked the guard in its probe.
    """
    running = {host: probe for host, probe in probes.items() if probe["running"]}
    if moved := [host for host, probe in running.items() if probe["node"]["head"][0] != address]:
        witness = min(moved, key=lambda host: running[host]["node"]["role"] != "head")
        return Disruption("This change gives the cluster another head"), witness
    if not head or running.get(head, {}).get("restarts"):
        return None
    if new_token:
        return Disruption(guard.RESTART), head
    if restarting := [probe["node"]["address"] for probe in running.values() if probe["restarts"]]:
        return Disruption("This change restarts workers", restarting, drains=True), head
    return None
