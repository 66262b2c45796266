"""Tells what we made from a copy that has its tags, or a name like it. No calls.

The portal and Azure Backup give a snapshot, an image, a restored disk and a restored VM the tags of their source.
"""

from __future__ import annotations

import re
from collections.abc import Collection

from .._cloud import tags
from .._cloud.data import Json, dig
from .arm import AUTOSCALE, DISK, IMAGE, IP, NAT, NIC, NSG, SET, STACK, VM, VNET

_IDENTITY = "Microsoft.ManagedIdentity/userAssignedIdentities"
_PLAIN = {name.lower() for name in (_IDENTITY, *(kind.type for kind in (AUTOSCALE, IP, NAT, NSG, STACK, VNET)))}
# A name from `bodies.set_name`, and what Azure adds to it for a VM.
_SET, _MEMBER = r".+-[0-9a-f]{6}", r"_[0-9a-zA-Z]+"


def turn_name(owner: str) -> str:
    """Of the security group that is a run's turn, and no part of the cluster."""
    return f"{owner}-ray-turn"


def is_our_set(scale_set: Json) -> bool:
    """Of one that has our tags. What a module has made is in no pool of a cluster, and has any name."""
    return tags.POOL not in scale_set["tags"] or bool(re.fullmatch(_SET, scale_set["name"]))


def _names_a_node(name: str, owner: str) -> bool:
    return name.lower() == f"{owner}-head" or bool(re.fullmatch(_SET + _MEMBER, name, re.IGNORECASE))


def came_with_a_vm(disk: Json) -> bool:
    """The list of a whole group has no properties. There, the id that Azure puts into such a disk's name must do."""
    if source := dig(disk, "properties", "creationData", "createOption"):
        return source in ("FromImage", "Empty")
    return bool(re.search(r"_[0-9a-f]{32}$", disk["name"]))


def is_mine(resource: Json, owner: str, sets: Collection[str]) -> bool:
    """Azure names the VMs, interfaces and disks of our `sets` after them, and may not copy the tags to them."""
    kind, name = resource["type"].lower(), resource["name"].partition("/")[0]
    is_marked = tags.owned(resource.get("tags"), owner)
    is_of_a_set = name.startswith(tuple(each + joint for each in sets for joint in ("_", "-nic")))
    if kind.partition("/extensions")[0] == VM.type.lower():
        is_a_modules = is_marked and tags.POOL not in resource["tags"]
        return is_a_modules or ((is_marked or is_of_a_set) and _names_a_node(name, owner))
    if kind in (DISK.type.lower(), NIC.type.lower()):
        holder = resource.get("managedBy") or dig(resource, "properties", "virtualMachine", "id")
        is_elsewhere = holder and not _names_a_node(holder.rpartition("/")[2], owner)
        is_copy = kind == DISK.type.lower() and not came_with_a_vm(resource)
        return (is_marked or is_of_a_set) and not (is_elsewhere or is_copy)
    if kind == SET.type.lower():
        return is_marked and is_our_set(resource)
    if kind == IMAGE.type.lower():
        return is_marked and name == f"{owner}-head"
    return is_marked and kind in _PLAIN
