"""Delete what carries our owner tag, in the order that Azure needs, and list again to prove it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from .._cloud import calls, tags
from .._cloud.builders import is_builder
from .._cloud.data import dig
from .._cloud.model import CloudError, not_deleted, suppress_status
from .._core.values import listed
from .arm import AUTOSCALE, DISK, IMAGE, IP, NAT, NIC, NSG, SET, VM, VNET, Arm, Json, Kind
from .origin import came_with_a_vm, is_mine, turn_name
from .pools import SCALER

_TIERS = ((SET, VM), (NIC, DISK), (VNET,), (NAT, NSG), (IP,))
_KINDS = tuple(kind for tier in _TIERS for kind in tier)
# An interrupted run may have left a create under way, whose result only a later pass sees.
_PASSES = 3

Found = list[tuple[Kind, Json]]


def _sets_among(items: Iterable[Json], owner: str) -> list[str]:
    return [item["name"] for item in items if item["type"].lower() == SET.type.lower() and is_mine(item, owner, ())]


def foreign(everything: Sequence[Json], owner: str) -> list[str]:
    """What a running cluster's group holds that `destroy` would keep."""
    sets = _sets_among(everything, owner)
    ours = {item["id"].lower() for item in everything if is_mine(item, owner, sets)}
    return [
        f"{item['type']} {item['name']}"
        for item in everything
        if item["id"].lower().partition("/extensions/")[0] not in ours
        and not (str(item.get("managedBy")).lower() in ours and came_with_a_vm(item))
    ]


def neighbours(everything: Sequence[Json], owner: str) -> list[str]:
    """The VMs and scale sets of others in the group, which a role on the group would cover too."""
    machines = [item for item in everything if item["type"].lower() in (VM.type.lower(), SET.type.lower())]
    sets = _sets_among(machines, owner)
    return [
        item["name"]
        for item in machines
        if not is_mine(item, owner, sets) and not is_builder(dig(item, "tags", tags.OWNER) or "", owner)
    ]


def destroy(arm: Arm, owner: str, check: bool) -> tuple[list[str], list[str]]:
    """Returns what was deleted, and notes on what stays."""
    group = arm.get_group()
    if group is None:
        return [], []
    sets: set[str] = set()

    def mine(resource: Json) -> bool:
        return is_mine(resource, owner, sets)

    def listing(kinds: Sequence[Kind]) -> Found:
        found = [(kind, item) for kind, items in zip(kinds, calls.each(arm.list, kinds)) for item in items]
        sets.update(_sets_among((item for _, item in found), owner))
        return [(kind, item) for kind, item in found if mine(item) and (kind, item["name"]) != (NSG, turn_name(owner))]

    everything, left = calls.together(arm.everything, lambda: listing(_KINDS))
    scalers = {item["name"] for item in everything if item["type"].lower() == AUTOSCALE.type.lower() and mine(item)}
    scalers |= {item["name"] for kind, item in left if kind is SET and item["tags"].get(SCALER) == "azure"}
    # A bake that failed leaves its builder's managed image.
    images = [(IMAGE, item) for item in everything if item["type"].lower() == IMAGE.type.lower() and mine(item)]
    deleted = [f"{AUTOSCALE.noun} {name}" for name in sorted(scalers)] + _names(left + images)
    gone = {item["id"].lower() for _, item in left + images} | {arm.id(AUTOSCALE, name).lower() for name in scalers}
    if not check:
        try:
            calls.each(lambda name: arm.delete(AUTOSCALE, name), scalers)
        finally:
            # A setting that cannot be deleted costs nothing, and must not keep the VMs billing.
            _delete(arm, left, listing)
        calls.each(lambda image: arm.delete(IMAGE, image[1]["name"]), images)
        everything = arm.everything()
    if not tags.owned(group.get("tags"), owner):
        return deleted, []

    def stays(item: Json) -> bool:
        # Only a disk's own record says what it was made from.
        whole = arm.get(DISK, item["name"]) if item["type"].lower() == DISK.type.lower() else item
        return bool(whole and not mine(whole))

    # This list may still show what has just been deleted, and the disks and extensions that went with a VM.
    kept = [
        f"{item['type']} {item['name']}"
        for item in everything
        if not {item["id"].lower(), item["id"].lower().partition("/extensions/")[0]} & gone
        and not (check and str(item.get("managedBy")).lower() in gone)
        and stays(item)
    ]
    if kept:
        return deleted, [
            f"The resource group {arm.group} stays, because it holds what we did not make: {listed(kept, 12)}."
        ]
    if not check:
        # Another `down` may have been quicker.
        with suppress_status(404):
            arm.delete_group()
        if arm.get_group() is not None:
            raise CloudError(f"The resource group {arm.group} is still there after its deletion. Run this again.")
    return [*deleted, f"resource group {arm.group}"], []


def _delete(arm: Arm, left: Found, listing: Callable[[Sequence[Kind]], Found]) -> None:
    errors: dict[str, None] = {}

    def delete(item: tuple[Kind, Json]) -> None:
        # One resource that is locked or in use must not keep the others billing.
        try:
            arm.delete(item[0], item[1]["name"])
        except CloudError as error:
            errors[str(error)] = None

    for _ in range(_PASSES):
        if not left:
            return
        errors.clear()
        parents = {item["id"].lower() for kind, item in left if kind is SET}
        for tier in _TIERS:
            # Most interfaces and disks went with their VMs, which only a new listing shows.
            items = listing(tier) if NIC in tier else [(kind, item) for kind, item in left if kind in tier]
            loose = [
                (kind, item)
                for kind, item in items
                if str(dig(item, "properties", "virtualMachineScaleSet", "id")).lower() not in parents
                and not dig(item, "properties", "virtualMachine")
                and not item.get("managedBy")
            ]
            calls.spread(delete, loose)
        left = listing(_KINDS)
    if left:
        raise not_deleted(_names(left), list(errors)[:5])


def _names(found: Found) -> list[str]:
    return [f"{kind.noun} {item['name']}" for kind, item in found]
