"""Delete what carries our owner tag in the region, in the order that EC2 needs. List again to prove it."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from functools import partial

from .._cloud import calls, tags
from .._cloud.data import Json
from .._cloud.model import DELETING, Vm, not_deleted
from . import bodies, instances, origin, parts, tagging, templates
from .client import LAG_SECONDS, Client, eventually
from .errors import AwsError
from .parts import ADDRESS, DISK, GATEWAY, GROUP, INTERFACE, NAT, ROUTES, SUBNET, TEMPLATE, VPC, Kind

# What can go once the VMs have. Each tier needs those before it gone, and all that is billed is in the first.
_TIERS = ((DISK, INTERFACE, ADDRESS), (GATEWAY, GROUP, SUBNET), (ROUTES, TEMPLATE), (VPC,))
_KINDS = (NAT, *(kind for tier in _TIERS for kind in tier))
# Something that has just gone may still be in the way. An address says so with AuthFailure, an interface with
# InvalidParameterValue, and a disk that is going by itself with IncorrectState.
_IN_USE = (
    *("DependencyViolation", "VolumeInUse", "IncorrectState"),
    *("InvalidNetworkInterface.InUse", "InvalidIPAddress.InUse"),
)

Parts = dict[Kind, list[Json]]


def _in_use(error: AwsError) -> bool:
    return error.code in (*_IN_USE, "AuthFailure") or "is currently in use" in error.detail


class _Teardown:
    def __init__(self, client: Client) -> None:
        self.client = client
        # The ids that any listing has shown, and those that are deleted and may still be listed.
        self.seen: set[str] = set()
        self.gone: set[str] = set()
        # Everything that was there to delete, by name, and the errors of the last pass.
        self.names: dict[str, None] = {}
        self.errors: list[AwsError] = []
        # The names of the user's copies of our VMs and disks, as of the last listing.
        self.copied_vms: list[str] = []
        self.copied_disks: list[str] = []

    def _vms(self) -> list[Vm]:
        found = [each for each in self.client.instances(self.client.ours) if tags.POOL in tagging.of(each)]
        self.seen.update(each["InstanceId"] for each in found)
        present = [each for each in found if each["State"]["Name"] != "terminated"]
        marked = [each for each in present if tags.owned(tagging.of(each), self.client.owner)]
        self.copied_vms = [f"VM {each['InstanceId']}" for each in marked if not origin.is_our_launch(each)]
        vms = [bodies.describe(each) for each in marked if origin.is_our_launch(each)]
        self.names.update(dict.fromkeys(sorted(f"VM {vm.name}" for vm in vms)))
        return vms

    def _parts(self, kind: Kind) -> list[Json]:
        found = parts.listing(self.client, kind)
        self.seen.update(each[kind.id] for each in found)
        return [each for each in found if each[kind.id] not in self.gone and not parts.is_main(each)]

    def listing(self) -> tuple[list[Vm], Parts, list[str]]:
        """The VMs, the other parts, and the names of all. A disk or interface that goes with its VM is left out."""
        vms, lists = calls.together(self._vms, partial(calls.each, self._parts, _KINDS))
        found = dict(zip(_KINDS, lists))
        for kind in (DISK, INTERFACE):
            found[kind] = [each for each in found[kind] if _by_itself(each, self.seen)]
        self.copied_disks = [f"disk {each[DISK.id]}" for each in found[DISK] if not origin.was_blank(each)]
        found[DISK] = list(filter(origin.was_blank, found[DISK]))
        names = [parts.named(kind, each) for kind, its in found.items() for each in its]
        self.names.update(dict.fromkeys(names))
        return vms, found, [*(f"VM {vm.name}" for vm in vms), *names]

    def _attempt(self, call: Callable[[], object]) -> bool:
        """One resource that is protected or in use must not keep the others billing."""
        try:
            call()
        except AwsError as error:
            self.errors.append(error)
            return False
        return True

    def _delete(self, found: Sequence[tuple[Kind, Json]]) -> None:
        def delete(kind: Kind, part: Json) -> None:
            if self._attempt(partial(parts.delete, self.client, kind, part)) and kind is not NAT:
                self.gone.add(part[kind.id])

        calls.spread(lambda pair: delete(*pair), found)

    def _terminate(self, vms: Sequence[Vm]) -> None:
        """Return once they are gone, and any that have turned up meanwhile."""
        asked: set[str] = set()
        current = list(vms)

        def ended() -> bool:
            nonlocal current
            if new := [vm.identity for vm in current if vm.state != DELETING and vm.identity not in asked]:
                asked.update(new)
                self._attempt(partial(instances.terminate, self.client, new))
            current = self._vms()
            return not [vm for vm in current if vm.state == DELETING or not self.errors]

        if vms:
            calls.until(ended, "the VMs to go")

    def delete(self, vms: Sequence[Vm], found: Parts) -> None:
        self.errors = []
        # Without its pools' templates, the head can make no more VMs.
        first = [(TEMPLATE, each) for each in found[TEMPLATE] if templates.pool_of(each)]
        calls.together(
            partial(self._terminate, vms),
            partial(self._delete, first),
            partial(self._attempt, partial(_delete_nats, self.client, found[NAT])),
        )
        for tier in _TIERS:
            self._delete([(kind, each) for kind in tier for each in found[kind] if each[kind.id] not in self.gone])
            if self.errors:
                return


def _by_itself(part: Json, marked: set[str]) -> bool:
    attachments = part.get("Attachments") or [part.get("Attachment") or {}]
    return part.get("State") != "deleting" and not any(each.get("InstanceId") in marked for each in attachments)


def _delete_nats(client: Client, found: Sequence[Json]) -> None:
    calls.each(partial(parts.delete, client, NAT), [each for each in found if each["State"] != "deleting"])
    if found:
        calls.until(lambda: not parts.listing(client, NAT), "the NAT gateway to go")


def nat_parts(client: Client) -> Parts:
    """What a network bills for."""
    return dict(zip((NAT, ADDRESS), calls.each(partial(parts.listing, client), (NAT, ADDRESS))))


def remove_nat(client: Client, found: Parts) -> None:
    """`found` is from `nat_parts`. A NAT gateway's address outlasts it, and is billed too."""
    _delete_nats(client, found[NAT])
    calls.each(lambda address: eventually(partial(parts.delete, client, ADDRESS, address), _in_use), found[ADDRESS])


def destroy(client: Client, check: bool) -> tuple[list[str], list[str]]:
    """Returns what was deleted, and the copies that stay."""
    work = _Teardown(client)
    began = progress = time.monotonic()
    was_empty = False
    while True:
        vms, found, left = work.listing()
        # A listing lags behind a run that was killed, or that has failed a moment ago.
        awaited = client.made - work.seen and time.monotonic() - began < LAG_SECONDS
        if (check and left) or (was_empty and not (left or awaited)):
            return list(work.names), work.copied_vms + work.copied_disks
        stuck = time.monotonic() - progress > LAG_SECONDS or not all(map(_in_use, work.errors))
        if left and stuck:
            errors = list(dict.fromkeys(map(str, work.errors)))[:5]
            errors += tags.note_on_copies(work.copied_vms + work.copied_disks)
            raise not_deleted(left, errors)
        before, was_empty = len(work.gone), not left
        work.delete(vms, found)
        if vms or len(work.gone) > before:
            progress = time.monotonic()
        if was_empty or work.errors:
            time.sleep(calls.pause(2))
