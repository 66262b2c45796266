"""Formats a cluster's limits, ports and expiry on a shared host for messages."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from typing import Any

from . import ports


def size(amount: float) -> str:
    return f"{amount / 2**30:.1f}GiB"


def moment(epoch: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(min(epoch, 2**37)))


def ending(expiry: Mapping[str, Any] | None) -> list[str]:
    """When ray_max_hours ends a cluster on SSH hosts."""
    if not expiry:
        return []
    when, why = moment(expiry["time"]), f"ray_max_hours is {expiry['hours']:g}"
    if not expiry.get("enforced", True):
        return [f"THE HEAD WILL NOT REMOVE ITSELF: {why}, but nothing on it waits for {when}. Run site.yml, or down."]
    return [
        f"THE CLUSTER REMOVES ITSELF {'at' if expiry['time'] > time.time() else 'NOW, as was due at'} {when}: {why}."
    ]


def share(holder: Mapping[str, Any], cards: Sequence[str]) -> str:
    numbers = [str(number) for number, card in enumerate(cards) if card in holder["gpus"]]
    parts = (
        holder["cpus"] and f"{holder['cpus']:g} CPU",
        holder["memory"] and f"{size(holder['memory'])} memory",
        holder["store"] and f"{size(holder['store'])} store",
        f"GPU {'+'.join(numbers)}" if numbers else "",
        holder["priority"] and f"priority {holder['priority']:g}",
    )
    return ", ".join(filter(None, parts)) or "no limits"


def end(holder: Mapping[str, Any]) -> str:
    if holder["until"]:
        return f"reserved by a run until {moment(holder['until'])}"
    return f"ends {moment(holder['expires'])}" if holder["expires"] else "no end"


def describe(holder: Mapping[str, Any], cards: Sequence[str]) -> str:
    held = ",".join(ports.spelled(holder["spans"]))
    return f"{holder['name']} of {holder['owner']}: {share(holder, cards)}; ports {held}; {end(holder)}"
