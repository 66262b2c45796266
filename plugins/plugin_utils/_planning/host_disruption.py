"""What a run on SSH hosts would do to the running cluster, in the guard's terms."""

from __future__ import annotations

from collections.abc import Mapping

from ...module_utils._ray import guard
from ...module_utils._ray.guard import Disruption
from ...module_utils._system.records import Probe


def of_hosts(
    head: str | None,
    address: str,
    probes: Mapping[str, Probe],
    new_token: bool,
    lock_id: str | None,
    on_a_cloud: bool = False,
) -> tuple[Disruption, str] | None:
    """The disruption, and the host that can tell what it would end. `address` is that of the head after the run.

    `lock_id` is that of the head's lock: empty if it has none yet, and None if rayfleet builds no environment.
    A head whose own settings restart it has asked the guard in its probe.
    """
    running = {host: probe["node"] for host, probe in probes.items() if probe["running"] and probe["node"]}
    if on_a_cloud:
        # A worker's earlier head has been deleted, and its jobs have gone with it.
        running = {host: node for host, node in running.items() if node["head"][0] == address}
    if moved := [host for host, node in running.items() if node["head"][0] != address]:
        witness = min(moved, key=lambda host: running[host]["role"] != "head")
        return Disruption("This change gives the cluster another head"), witness
    if not head or (head in running and probes[head].get("restarts")):
        return None
    if new_token:
        return Disruption(guard.RESTART), head
    changing = [
        host for host in running if probes[host]["restarts"] or lock_id not in (None, probes[host]["installed"])
    ]
    if restarting := [running[host]["address"] for host in changing]:
        return Disruption("This change restarts workers", restarting, drains=True), head
    return None
