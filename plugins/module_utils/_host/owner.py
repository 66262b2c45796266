"""Whose a cluster on shared hosts is. With sudo, two people who choose the same name would have the same cluster."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from . import holders
from .layout import CLAIM, Layout
from .system import HostError


def objection(layout: Layout, settings: Mapping[str, Any]) -> str:
    """Why this run may not change the cluster, if it may not."""
    if not settings.get("shared") or settings.get("take_over"):
        return ""
    theirs, own = layout.read(CLAIM).get("owner"), settings["owner"] or holders.caller()
    if theirs in (None, own):
        return ""
    return (
        f"ray_cluster_name is {layout.name!r}, and this host's cluster of that name belongs to {theirs}, not to {own}. "
        f"Choose another name. If you share that cluster, set ray_owner to {theirs!r}; to change or remove it this "
        "once, add -e ray_take_over=true."
    )


def require_own(layout: Layout, settings: Mapping[str, Any]) -> None:
    if problem := objection(layout, settings):
        raise HostError(problem)
