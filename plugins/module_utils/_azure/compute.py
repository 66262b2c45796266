"""Calls on VMs and scale sets that the cluster and the single-resource modules share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from .._cloud.data import dig
from .._cloud.model import DELETING, Change, CloudError, differences
from . import bodies
from .arm import SET, VM, Arm, Json
from .errors import AzureError
from .network import address_of

_MOST_CAPACITY = 1000


def set_members(arm: Arm, scale_set: Json) -> list[Json]:
    """A Flexible scale set's VMs are ordinary VMs, and only this filter lets a list show their power state."""
    return arm.list(VM, filter=f"'virtualMachineScaleSet/id' eq '{scale_set['id']}'", expand="instanceView")


def present(members: Sequence[Json]) -> list[Json]:
    return [vm for vm in members if bodies.state_of(vm)[0] != DELETING]


def addresses(nics: Sequence[Json]) -> dict[str, str]:
    """Private addresses by lower-case VM id."""
    return {
        owner.lower(): address_of(nic)
        for nic in nics
        if (owner := dig(nic, "properties", "virtualMachine", "id")) and dig(nic, "properties", "primary") is not False
    }


def cannot_grow(scale_set: Json, members: Sequence[Json], count: int) -> str:
    """Why this set's capacity is no safe base for `begin_grow`; empty if it is one."""
    capacity, vms = scale_set["sku"]["capacity"], len(present(members))
    if vms <= capacity and (not members or capacity + count <= _MOST_CAPACITY):
        return ""
    return (
        f"The scale set {scale_set['name']} has {vms} VMs and a capacity of {capacity}, so it cannot safely grow by"
        f" {count}. Run this again later, and if that does not help, empty the scale set first."
    )


def begin_grow(arm: Arm, scale_set: Json, members: Sequence[Json], count: int) -> str:
    """Add VMs. Fails with status 412 if somebody else has changed the set since it was read.

    Azure acts on the difference from the old capacity, which VMs that are gone may still count in. So a capacity that
    is counted from the VMs could delete some, and only an empty set's is ever lowered.
    """
    if why := cannot_grow(scale_set, members, count):
        raise CloudError(why)
    if not members and scale_set["sku"]["capacity"]:
        arm.wait(_begin_resize(arm, scale_set, 0), f"reset the capacity of {scale_set['name']}")
        scale_set = arm.get(SET, scale_set["name"]) or scale_set
    return _begin_resize(arm, scale_set, scale_set["sku"]["capacity"] + count)


def _begin_resize(arm: Arm, scale_set: Json, capacity: int) -> str:
    from azure.core import MatchConditions

    guard = (
        {"etag": scale_set["etag"], "match_condition": MatchConditions.IfNotModified} if scale_set.get("etag") else {}
    )
    return arm.act("resize", SET, "begin_update", scale_set["name"], {"sku": {"capacity": capacity}}, **guard)


def begin_remove(arm: Arm, set_name: str, names: Sequence[str]) -> str:
    """Delete these VMs of a set in one call. One that is gone spoils the call, so it is sent again without."""
    try:
        return arm.act("delete VMs of", SET, "begin_delete_instances", set_name, {"instanceIds": list(names)})
    except AzureError as error:
        if error.status not in (400, 404):
            raise
        left = {vm["name"] for vm in set_members(arm, {"id": arm.id(SET, set_name)})}.intersection(names)
        if len(left) == len(names):
            raise
        return begin_remove(arm, set_name, sorted(left)) if left else ""


def vm_update(subject: str, vm: Json, tags: Mapping[str, str], identity: str | None) -> tuple[list[Change], Json]:
    """What can be changed on a running VM, and the PATCH that does it. Identities that others added stay."""
    changes = tag_changes(subject, vm, tags)
    body: Json = {"tags": {**vm["tags"], **tags}}
    if identity and identity.lower() not in bodies.identities_of(vm):
        changes.append(Change(subject, "identity", bodies.identities_of(vm), identity))
        system = "SystemAssigned" in (dig(vm, "identity", "type") or "")
        body["identity"] = bodies.identity(system, [*bodies.identities_of(vm), identity])
    return changes, body


def tag_changes(subject: str, resource: Json, tags: Mapping[str, str]) -> list[Change]:
    return differences(subject, resource.get("tags") or {}, tags, "tags.")
