"""How many VMs a pool should have, which are out of date, and which go first."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from .model import DELETING, FAILED, PENDING, RUNNING, STOPPED, Change, Request, Vm
from .spec import Machine, path_of


def outdated(machine: Machine, vm: Vm) -> list[Change]:
    """Why this VM is not one that the file describes; empty if it is."""
    subject, (size, zone, spot) = path_of(vm.pool), vm.placement
    changes = list(vm.drift)
    if size not in machine.size:
        changes.append(Change(subject, "size", size, ", ".join(machine.size)))
    if zone not in (machine.zones or ("",)):
        changes.append(Change(subject, "zones", zone, ", ".join(machine.zones)))
    if all(spot != placement.spot for placement in machine.placements):
        changes.append(Change(subject, "spot", spot, machine.spot))
    return changes


def usable(machine: Machine, vms: Iterable[Vm]) -> list[Vm]:
    return [vm for vm in vms if vm.state in (PENDING, RUNNING) and not outdated(machine, vm)]


def expected(machine: Machine, vms: Sequence[Vm], requests: Iterable[Request]) -> int:
    """How many usable VMs there will be if nothing more is asked for and nothing more fails."""
    counts = Counter(vm.placement for vm in usable(machine, vms))
    failed = Counter(vm.placement for vm in vms if vm.state == FAILED)
    for request in requests:
        counts[request.placement] = max(counts[request.placement], request.total - failed[request.placement])
    return sum(counts.values())


def target(machine: Machine, vms: Sequence[Vm], requests: Iterable[Request], started: bool) -> int:
    """A pool that has started keeps the size that its scaler gave it, as far as the bounds allow."""
    low, first, high = machine.bounds
    if not started:
        return first
    present = sum(vm.state in (PENDING, RUNNING, STOPPED) for vm in vms)
    return min(max(present, expected(machine, vms, requests), low), high)


def surplus(machine: Machine | None, vms: Sequence[Vm], keep: int) -> list[Vm]:
    """The VMs to remove. Those that stay are running, early in the user's order of placements, and old.

    Outdated VMs that work go only as far as others have taken their place.
    """
    present = [vm for vm in vms if vm.state != DELETING]
    if machine is None:
        return present
    rank = {placement: index for index, placement in enumerate(machine.placements)}
    candidates = sorted(
        (vm for vm in present if vm.state in (PENDING, RUNNING)),
        key=lambda vm: (
            bool(outdated(machine, vm)),
            vm.state != RUNNING,
            rank.get(vm.placement, 0),
            vm.created,
            vm.name,
        ),
    )
    kept = {vm.name for vm in candidates[:keep]}
    return [vm for vm in present if vm.name not in kept]
