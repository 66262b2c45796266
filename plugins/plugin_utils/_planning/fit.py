"""Whether any node, present or to come, can take a request."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

Data = Mapping[str, Any]


def _matches(selector: str, value: str | None) -> bool:
    """Ray's label selectors: `a`, `!a`, `in(a,b)` and `!in(a,b)`."""
    body = selector.removeprefix("!")
    listed = re.fullmatch(r"in\((.*)\)", body)
    return (value in ([word.strip() for word in listed[1].split(",")] if listed else [body])) == (body == selector)


def _fits(request: Data, offer: Data) -> bool:
    """A pool without a node does not know its labels, and perhaps not its memory."""
    has = {"memory": float("inf"), **offer["resources"]}
    labels = offer.get("labels")
    return all(has.get(name, 0) >= amount for name, amount in request["resources"].items()) and (
        labels is None or all(_matches(selector, labels.get(key)) for key, selector in request["labels"].items())
    )


def _amount(name: str, amount: float) -> str:
    return f"{amount / 2**30:.1f}GiB {name}" if name.endswith("memory") else f"{amount:g} {name}"


def unplaceable(cluster: Data) -> Iterator[str]:
    """A sentence for each waiting request that no pool can fit."""
    alive = [node for node in cluster["nodes"] if node["state"] == "alive"]
    offers = list(alive)
    for name, pool in cluster["scaling"].get("pools", {}).items():
        if pool["max"] and not any(node["pool"] == name for node in alive):
            offers.append({"resources": pool["resources"]})
    for request in cluster["waiting"]:
        if any(_fits(request, offer) for offer in offers):
            continue
        needs = [_amount(name, amount) for name, amount in sorted(request["resources"].items())]
        needs += [f"the label {key}={selector}" for key, selector in request["labels"].items()]
        most = {
            name: max((offer["resources"].get(name, 0) for offer in offers), default=0) for name in request["resources"]
        }
        short = [_amount(name, most[name]) for name in sorted(most) if most[name] < request["resources"][name]]
        why = f"the most that a node offers is {', '.join(short)}" if short else "no node has all of that"
        gone = [node["address"] for node in cluster["nodes"] if node not in alive and _fits(request, node)]
        fix = f"The node at {gone[0]} would fit, but is down." if gone else "Ask for less, or add a pool that has it."
        yield (
            f"Job {request['job']} waits, and no pool can fit it: {request['what']} needs {', '.join(needs)}, "
            f"and {why}. {fix}"
        )
