"""Checks who owns a cluster on shared hosts. With sudo, two people who choose one name would get the same cluster."""

from __future__ import annotations

from collections.abc import Sequence

from .._core.settings import ClusterSettings
from .._sharing import tenants
from .._system import network
from .._system.layout import Layout
from .._system.system import HostError
from . import service


def conflict(layout: Layout, settings: ClusterSettings) -> str:
    """Why this run may not change the cluster, if it may not."""
    if not settings.get("shared") or settings.get("take_over"):
        return ""
    theirs, own = layout.claim().get("owner"), settings["owner"] or tenants.caller()
    if theirs in (None, own):
        return ""
    return (
        f"ray_cluster_name is {layout.name!r}, and this host's cluster of that name belongs to {theirs}, not to {own}. "
        f"Choose another name. If you share that cluster, set ray_owner to {theirs!r}; to change or remove it this "
        "once, add -e ray_take_over=true."
    )


def require_own(layout: Layout, settings: ClusterSettings) -> None:
    if problem := conflict(layout, settings):
        raise HostError(problem)


def head_addresses(layout: Layout) -> list[str]:
    """The addresses under which workers may know this host as their head."""
    if node := layout.node():
        return [node["head"][0]]
    try:
        return [address for _, address in network.interfaces()]
    except (HostError, OSError):
        return []


def require_member(layout: Layout, settings: ClusterSettings, heads: Sequence[str]) -> None:
    """Two inventories may list one host under one cluster name. A running node belongs to the head that it follows."""
    node = layout.node()
    if not heads or not node or node["head"][0] in heads or settings.get("take_over"):
        return
    if layout.launcher_state().get("state") == "running" and service.is_active(layout):
        raise HostError(
            f"This host runs in another cluster named {layout.name}, whose head is {node['head'][0]}. Take it out of "
            "this inventory, or run down with that cluster's. To remove it anyway, add -e ray_take_over=true."
        )
