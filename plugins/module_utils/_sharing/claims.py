"""Chooses a cluster's ports and GPUs on a host that others may use too, and records them.

The probe reserves them, and the call that writes the node turns the reservation into a claim. Both choose under the
host's lock. A reservation expires, since its run may have died. A run that was only slow checks in the second step
whether another cluster has taken its place.
"""

from __future__ import annotations

import os
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, cast

from .._core import ports, shares
from .._core.settings import ClusterSettings, CodeSettings, NodeSettings, PortSettings, Settings, by_name
from .._core.versions import fingerprint
from .._launcher import gpus
from .._system import code_paths, network
from .._system.changes import Changes, to_json
from .._system.layout import CLAIM, Layout
from .._system.records import Claim, Cluster
from .._system.system import HostError, login
from . import tenants

Spans = Sequence[Sequence[int]]
RESERVATION_SECONDS = 900
_LOST = "This run's reservation has lapsed, and another cluster has taken its place. Run again."
# The key of each amount in a claim, its setting, and its unit in a message.
_AMOUNTS: Sequence[tuple[Literal["cpus", "memory", "store"], str, str]] = (
    ("cpus", "cpu_limit", "CPUs"),
    ("memory", "memory_limit", "of memory"),
    ("store", "object_store_memory", "of /dev/shm"),
)


def chosen_ports(settings: ClusterSettings, claim: Claim) -> PortSettings:
    """The port settings: the user's, and the block's for those that are unset."""
    return cast(PortSettings, {**ports.block(claim["block"]), **_fixed_ports(settings)})


def _fixed_ports(settings: ClusterSettings) -> dict[str, Any]:
    return {name: by_name(settings)[name] for name in ports.block(0) if name not in settings["free_ports"]}


def _numbers(spans: Spans) -> set[int]:
    return {port for first, last in spans for port in range(max(first, 0), min(last, 65535) + 1)}


def _block(settings: NodeSettings, held: Claim, preferred: int | None, others: Sequence[Claim]) -> int:
    role = settings["role"]
    # Clusters from before there were claims may have ports in common, and they keep them.
    ours = _numbers(held.get("spans", ()))
    taken = _numbers([span for other in others for span in other["spans"]]) - ours
    fixed = {name: _numbers(spans) for name, spans in ports.by_setting(settings, role).items()}
    fixed = {name: numbers for name, numbers in fixed.items() if name not in settings["free_ports"]}
    for name, numbers in fixed.items():
        if common := numbers & taken:
            value = "-".join(map(str, settings["worker_ports"])) if name == "worker_ports" else by_name(settings)[name]
            problem = f"ray_{name} is {value}, and another cluster holds port {min(common)}."
            raise tenants.refusal(f"{problem} Unset it to get free ports, or choose others.", others)
    for block in dict.fromkeys([preferred or 0, *range(ports.BLOCKS)]):
        offered = ports.by_setting(ports.block(block), role)
        wanted = _numbers([span for name in offered.keys() - fixed.keys() for span in offered[name]])
        if wanted & taken:
            continue
        # The default ports are never skipped for another program, since a firewall may expect them. The probe reports
        # such a program.
        if block == 0:
            return block
        if not any(wanted & numbers for numbers in fixed.values()) and (
            block == preferred or all(map(network.is_free, wanted - ours))
        ):
            return block
    raise tenants.refusal("This host has no free block of ports. Take a cluster down, or set the ports.", others)


def _advice(fits_alone: bool) -> str:
    return "Lower it, or wait for a cluster to end." if fits_alone else "Lower it."


def _gpus(
    settings: Settings,
    cards: list[str],
    listed: str | None,
    held: Claim,
    preferred: Sequence[str],
    others: Sequence[Claim],
) -> list[str]:
    taken = {card for other in others for card in other["gpus"]} - set(held.get("gpus", ()))
    limit = settings["gpu_limit"]
    name, count = ("gpu_limit", limit) if limit is not None else ("num_gpus", gpus.policy(settings).most)
    if listed is not None:
        if limit is not None:
            raise HostError("ray_gpu_limit is set, and so is CUDA_VISIBLE_DEVICES in ray_env_vars. Unset one of them.")
        named = tenants.visible(listed, cards)[:count]
        if taken.intersection(named):
            problem = "CUDA_VISIBLE_DEVICES in ray_env_vars names another cluster's GPU. Set ray_gpu_limit instead."
            raise tenants.refusal(problem, others)
        return named
    free = sorted(set(cards) - taken, key=lambda card: (card not in preferred, card))
    # ray_num_gpus may offer more than there are, but not those of another cluster.
    if (limit or min(count or 0, len(cards))) > len(free):
        problem = f"ray_{name} is {count}, and {len(free)} of this host's {len(cards)} GPUs are free."
        fix = _advice((limit or 0) <= len(cards)) if cards else "Set it only for the hosts that have some."
        raise tenants.refusal(f"{problem} {fix}", others)
    return sorted(free[:count])


def _require_room(request: Claim, held: Claim, others: Sequence[Claim]) -> None:
    room = tenants.capacity()
    for key, name, what in _AMOUNTS:
        most: dict[tuple[int, str], float] = {}
        for other in others:
            # Ray puts a store that /dev/shm cannot hold on the disk.
            if other[key] <= room[key]:
                most[other["uid"], other["folder"]] = max(other[key], most.get((other["uid"], other["folder"]), 0))
        free = max(round(room[key] - sum(most.values()), 6), 0)
        if request[key] > max(free, held.get(key, 0)) and (key != "store" or request[key] <= room[key]):
            show = "{:g}".format if key == "cpus" else shares.size
            problem = f"ray_{name} is {show(request[key])}, and {show(free)} of this host's {show(room[key])} {what}"
            raise tenants.refusal(f"{problem} are free. {_advice(request[key] <= room[key])}", others)


def _refuse_other_service(claim: Claim, others: Sequence[Claim]) -> None:
    """A new ray_service would leave the login's old node running beside the new one."""
    for other in others:
        user = login(other["uid"]) if other["uid"] else other.get("login")
        if (
            (other["name"], user) == (claim["name"], tenants.caller())
            and other["service"] != claim["service"]
            and not other["until"]
        ):
            raise HostError(
                f"ray_service is {claim['service']!r}, and this host's node of {claim['name']} was started otherwise. "
                f"Run down with -e ray_service={other['service']} first, or choose another ray_cluster_name."
            )


def _own(path: Path) -> Claim:
    found = tenants.read(path)
    return found if found and found["uid"] == os.geteuid() else {}


def _choose(layout: Layout, settings: Settings, variables: Mapping[str, str], reserved: bool) -> tuple[Claim, bool]:
    """The claim for these settings, and whether it is held already. With `reserved`, the probe's choice must stand."""
    listed = variables.get("CUDA_VISIBLE_DEVICES")
    stored, reservation = (layout.claim(), _own(layout.reservation)) if settings.get("shared") else ({}, {})
    request: Claim = {
        "role": settings["role"],
        "cpus": settings["cpu_limit"] or 0,
        "memory": settings["memory_limit"] or 0,
        "store": 0 if "plasma-directory" in settings["start_params"] else settings["object_store_memory"] or 0,
    }
    fixed = _fixed_ports(settings)
    cards = [card.address for card in gpus.devices()]
    asked = fingerprint([request, fixed, settings["gpu_limit"], gpus.policy(settings).most, listed, cards])
    claim: Claim = {
        **request,
        "name": layout.name,
        "folder": str(layout.software),
        "service": settings["service"],
        "asked": asked,
        "owner": settings["owner"] or stored.get("owner") or tenants.caller(),
        "login": stored.get("login") or tenants.caller(),
        "priority": settings["priority"],
        "cards": cards,
    }
    before = held = stored or tenants.of_node(layout.software, layout.config, os.geteuid())
    if held and not layout.manager and not tenants.is_live({**claim, "until": 0}, tenants.running()):
        held = {}
    if held.get("asked") == asked:
        return {**claim, "block": held["block"], "spans": held["spans"], "gpus": held["gpus"]}, True
    everyone = tenants.everyone() if settings.get("shared") else []
    others = [other for other in everyone if (other["folder"], other["uid"]) != (claim["folder"], os.geteuid())]
    reservation = reservation if reservation.get("asked") == asked else {}
    if not before:
        _refuse_other_service(claim, others)
    _require_room(request, held, others)
    claim["block"] = _block(settings, held, (reservation or before).get("block"), others)
    claim["spans"] = ports.spans(chosen_ports(settings, claim), settings["role"])
    claim["gpus"] = _gpus(settings, cards, listed, held, (reservation or before).get("gpus", ()), others)
    if reserved and reservation and reservation["block"] != claim["block"]:
        raise tenants.refusal(_LOST, others)
    return claim, False


def _publish(path: Path, claim: Claim) -> None:
    """Write a claim that all users can read. If /var/tmp is read-only, they still find a running node's processes."""
    if not os.access(path.parent, os.W_OK):
        return
    descriptor, draft = tempfile.mkstemp(".new", "rayfleet-", path.parent)
    try:
        with open(descriptor, "w", encoding="utf-8") as file:
            os.fchmod(descriptor, 0o644)
            file.write(to_json(claim))
        os.replace(draft, path)
    except OSError as error:
        os.unlink(draft)
        raise HostError(f"Cannot write {path} ({error.strerror}). Free some space, or have it removed.") from None


def _reserve(layout: Layout, claim: Claim, pid: int | None) -> None:
    """Write the reservation, and delete this user's expired ones. `pid` is the run's, if it runs on this host."""
    _publish(layout.reservation, {**claim, "until": time.time() + RESERVATION_SECONDS, "pid": pid})
    for path in layout.reservation.parent.glob(f"rayfleet-{os.geteuid()}-*.json"):
        old = _own(path)
        # After a day, even a slow run no longer needs it.
        if not old or not (old["pid"] or old["written"] < time.time() - 86400):
            continue
        if not tenants.is_live(old, {} if old["until"] else tenants.running()):
            path.unlink(missing_ok=True)


def reserve(layout: Layout, settings: Settings, variables: Mapping[str, str], check: bool) -> tuple[Claim, bool]:
    """The claim that the node will have, and whether a reservation was left for it."""
    with tenants.lock():
        claim, held = _choose(layout, settings, variables, reserved=False)
        if reserves := bool(settings.get("shared")) and not held and not check:
            _reserve(layout, claim, settings.get("run_pid"))
    return claim, reserves


def confirm(layout: Layout, settings: Settings, variables: Mapping[str, str], cluster: Cluster, check: bool) -> Claim:
    """Choose again and renew the reservation. The result must be the probe's, since workers know the head's port."""
    with tenants.lock():
        claim, held = _choose(layout, settings, variables, reserved=not check)
        if settings.get("shared") and not held and not check:
            if settings["role"] == "head" and cluster["head"][1] != chosen_ports(settings, claim)["port"]:
                raise HostError(_LOST)
            _reserve(layout, claim, settings.get("run_pid"))
    return claim


def store(layout: Layout, settings: CodeSettings, claim: Claim, changes: Changes) -> None:
    if not settings.get("shared"):
        return
    if places := code_paths.destinations(settings):
        claim = {**claim, "places": places}
    with tenants.lock():
        changes.write(layout.config / CLAIM, to_json(claim), show=False)
        if changes.check:
            return
        if not layout.systemd:
            _publish(layout.public_claim, claim)
        # A detached node's claim counts only once it runs.
        if layout.manager or str(layout.software) in tenants.running():
            layout.end_reservation()


def release(layout: Layout, changes: Changes) -> None:
    for path in (layout.reservation, layout.public_claim):
        if _own(path):
            changes.remove(path)
