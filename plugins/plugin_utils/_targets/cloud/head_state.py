"""What to say of a cloud cluster whose head does not run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from ....module_utils._cloud import disruption
from ....module_utils._cloud.model import DELETING, FAILED, PENDING, RUNNING, STOPPED, Vm
from ....module_utils._cloud.spec import HEAD

_STATES = {
    STOPPED: "is stopped",
    FAILED: "has failed",
    DELETING: "is being deleted",
    PENDING: "is starting, and has no address yet",
    RUNNING: "has no address",
}


class Summary(NamedTuple):
    """The cluster's VMs, also those that are no hosts because they do not run."""

    head: str = ""
    head_state: str = ""
    billed: str = ""


def summarize(vms: Sequence[Vm]) -> Summary:
    head = next(((vm.name, vm.state) for vm in vms if vm.pool == HEAD), ("", ""))
    return Summary(*head, disruption.billed(vms) if vms else "")


def explain(vms: Summary) -> str:
    if not any(vms):
        return "No head: the cluster has no VMs. Run site.yml first. If it had some, down removes what is left of it."
    stopped = (
        " On Azure a stopped VM is billed too, unless it is deallocated." if vms.head_state in (STOPPED, FAILED) else ""
    )
    cause = f"The head, {vms.head}, {_STATES[vms.head_state]}" if vms.head else "The head's VM has been deleted"
    again = "start the head again" if vms.head_state in (STOPPED, PENDING) else "make a new head"
    return (
        f"{cause}, so Ray does not run. STILL BILLED: {vms.billed}.{stopped} "
        "Without its head the cluster does not end by itself, whatever ray_max_hours and ray_idle_minutes say. "
        f"Run site.yml to {again}, or down to remove the cluster."
    )


def head_node(vms: Summary) -> list[dict[str, Any]]:
    """For status.json."""
    node: dict[str, Any] = {"address": None, "role": "head", "pool": HEAD, "state": "dead", "resources": {}}
    return [{"name": vms.head, **node, "error": f"It {_STATES[vms.head_state]}."}] if vms.head else []
