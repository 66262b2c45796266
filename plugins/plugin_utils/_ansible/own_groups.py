"""Finds the cluster in an inventory that has its own group names, so that the playbooks can add it to ours."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from ...module_utils._core.values import InputError, listed, refuse

Groups = Mapping[str, list[str]]
_NAMES = ("ray_head_group", "ray_workers_group")


class OwnGroups(NamedTuple):
    # None for workers that join the head at ray_head_address.
    head: str | None
    workers: list[str]
    # No group is named for the workers, so only the head knows them. Asking it may need root.
    ask_head: bool
    become: bool


def _cluster_variables(groups: Groups, hostvars: Mapping[str, Any]) -> Mapping[str, Any]:
    """The variables of one of the cluster's hosts."""
    if ours := groups.get("ray_head"):
        return _picked(hostvars[ours[0]])
    # Working out every host's variables is slow, so those of -e and of the group `all` are tried first.
    common = hostvars["localhost"]
    if members := next((groups.get(common[name]) for name in _NAMES if common.get(name)), None):
        return _picked(hostvars[members[0]])
    found = {tuple(each[name] for name in _NAMES): each for each in (_picked(hostvars[host]) for host in groups["all"])}
    found.pop((None, None), None)
    if len(found) > 1:
        raise InputError(
            f"The inventory has {len(found)} clusters, in the groups {listed([head or rest for head, rest in found])}. "
            "Give each an inventory of its own."
        )
    return next(iter(found.values()), {})


def _picked(variables: Mapping[str, Any]) -> dict[str, Any]:
    return {name: variables.get(name) or None for name in (*_NAMES, "ray_head_address", "ray_service")}


def find(command: str, groups: Groups, hostvars: Mapping[str, Any]) -> OwnGroups | None:
    """None if the cluster's hosts are in ray_head and ray_workers already."""
    variables = _cluster_variables(groups, hostvars)
    head_group = variables.get("ray_head_group") or "ray_head"
    workers_group = variables.get("ray_workers_group") or "ray_workers"
    if (head_group, workers_group) == ("ray_head", "ray_workers"):
        return None
    heads = [] if variables["ray_head_address"] else groups.get(head_group, [])
    if len(heads) != 1 and not variables["ray_head_address"]:
        raise refuse("ray_head_group", head_group, f"Name a group of one host; this one has {len(heads)}")
    if workers_group not in groups and (workers_group != "ray_workers" or not heads):
        raise refuse("ray_workers_group", workers_group, "Name a group of the inventory")
    workers = [host for host in groups.get(workers_group, ()) if host not in heads]
    named = workers_group in groups
    for name, ours, theirs in (("ray_head_group", "ray_head", heads), ("ray_workers_group", "ray_workers", workers)):
        if others := set(groups.get(ours, ())) - {*theirs, *heads}:
            raise refuse(name, variables[name], f"Take {listed(sorted(others))} out of the group {ours}")
    if groups.get("ray_head", []) == heads and set(workers) <= set(groups.get("ray_workers", ())):
        return None
    ask_head = not named and groups["all"] != heads
    if ask_head and command == "up":
        raise InputError(f"ray_head_group is {head_group!r}. Name the workers' group too, in ray_workers_group.")
    return OwnGroups(next(iter(heads), None), workers, ask_head, variables["ray_service"] in (None, "systemd"))
