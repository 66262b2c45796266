"""Delete what carries our owner mark, in any zone or region, in the order that GCP needs. List again to prove it."""

from __future__ import annotations

from functools import partial

from .._cloud import calls, tags
from .._cloud.data import Json
from .._cloud.model import not_deleted, suppress_status
from . import origin, outcome
from .api import Api, named, short
from .errors import GcpError
from .network import is_ours

# Each list: the tier in which its resources can go, and the fields that we need of them.
_LISTS = {
    "aggregated/instances": (0, "labels"),
    "global/firewalls": (0, "description"),
    "aggregated/routers": (0, "description"),
    "aggregated/disks": (1, ",".join(["labels", "users", *origin.SOURCES])),
    "aggregated/addresses": (1, "description,subnetwork"),
    "aggregated/subnetworks": (2, "description"),
    "global/networks": (3, "description"),
}
# An interrupted run, or the head until it ends, may leave a create under way, whose result only a later pass sees.
_PASSES = 4


class _Teardown:
    def __init__(self, api: Api, subnet: str) -> None:
        self.api, self.errors = api, dict[str, None]()
        # The projects that may hold our firewall rules: that of a shared VPC is another.
        self.hosts = {subnet.split("/")[1]}
        # The names of the user's copies of our VMs and disks, as of the last listing.
        self.copies: list[str] = []

    def _list(self, link: str, project: str = "") -> list[Json]:
        fields = _LISTS[link][1]
        where = f'labels.{tags.OWNER} = "{self.api.owner}"' if "labels" in fields else ""
        found = self.api.items(f"projects/{project or self.api.project}/{link}", where, f"selfLink,{fields}")
        return [item for item in found if is_ours(item, self.api.owner)]

    def listing(self) -> dict[str, int]:
        """Our resources' paths, with their tiers. A disk that goes with its VM is left out."""
        pages = dict(zip(_LISTS, calls.each(self._list, _LISTS)))
        self.hosts |= {
            short(item["subnetwork"]).split("/")[1] for item in pages["aggregated/addresses"] if "subnetwork" in item
        }
        for project in self.hosts - {self.api.project}:
            # A caller who may not see the rules there has made none.
            with suppress_status(403, 404):
                pages["global/firewalls"] += self._list("global/firewalls", project)
        instances, disks = pages["aggregated/instances"], pages["aggregated/disks"]
        vms = {item["selfLink"] for item in instances}
        copies = [item["selfLink"] for item in instances if not origin.is_our_vm(item)]
        loose = (item for item in disks if not vms.intersection(item.get("users", ())))
        copies += [item["selfLink"] for item in loose if not origin.is_our_disk(item)]
        self.copies = list(map(named, copies))
        return {
            short(item["selfLink"]): _LISTS[link][0]
            for link, items in pages.items()
            for item in items
            if not vms.intersection(item.get("users", ())) and item["selfLink"] not in copies
        }

    def delete(self, found: dict[str, int]) -> None:
        """One resource that is protected or in use must not keep the others billing."""

        def begin(path: str) -> str:
            try:
                return self.api.begin_delete(path)
            except GcpError as error:
                self.errors[str(error)] = None
                return ""

        for tier in sorted(set(found.values())):
            operations = [path for path in calls.spread(begin, (path for path in found if found[path] == tier)) if path]
            try:
                calls.until(partial(outcome.done, self.api, operations), "resources to go")
            except GcpError as error:
                self.errors[str(error)] = None

    def creates(self) -> list[str]:
        found = self.api.under_way("aggregated/operations")
        return [short(operation["selfLink"]) for operation in found if operation["operationType"] != "delete"]

    def wait_for(self, operations: list[str]) -> None:
        calls.until(
            lambda: all(operation["status"] == "DONE" for operation in self.api.operations(operations)),
            "the calls of an earlier run to end",
        )


def await_network_deletes(api: Api) -> None:
    """An interrupted `down` leaves deletions running, and until they end GCP shows those parts as usual."""
    deletes = [
        short(operation["selfLink"])
        for operation in api.under_way("aggregated/operations")
        if operation["operationType"] == "delete" and "zone" not in operation
    ]
    _Teardown(api, api.path("")).wait_for(deletes)


def await_creates(api: Api) -> None:
    work = _Teardown(api, api.path(""))
    work.wait_for(work.creates())


def destroy(api: Api, subnet: str, check: bool) -> tuple[list[str], list[str]]:
    """Returns what was deleted, and notes on what stays."""
    work = _Teardown(api, subnet)
    # Asked first, so that a create which ends in between has its result in the listing.
    try:
        creates = work.creates()
    except GcpError as error:
        # A project that has not enabled Compute Engine holds nothing of it.
        if error.enabled_here is not False:
            raise
        return [], []
    left = work.listing()
    if check and creates and not left:
        work.wait_for(creates)
        left = work.listing()
    deleted = dict(left)
    for _ in range(0 if check else _PASSES):
        if not (left or creates):
            break
        work.errors.clear()
        # While VMs may still arrive, their network cannot go.
        work.delete({path: tier for path, tier in left.items() if not (creates and tier)})
        work.wait_for(creates)
        creates, left = work.creates(), work.listing()
        deleted.update(left)
    if left and not check:
        causes = [*list(work.errors)[:5], *tags.note_on_copies(work.copies)]
        raise not_deleted([named(path) for path in left], causes)
    return [named(path) for path in deleted], tags.note_on_copies(work.copies)
