"""Whether operations on VMs have ended, and what their result means for a pool."""

from __future__ import annotations

from collections.abc import Sequence

from .._cloud import tags
from .._cloud.data import Json, dig
from .._cloud.model import PENDING, REJECTED, RUNNING, SOLD_OUT, UNAVAILABLE, Refusal
from . import bodies, request_ids
from .api import Api, last, named, short
from .errors import GcpError


def done(api: Api, paths: Sequence[str]) -> bool:
    """Raises if one failed, unless it is enough to ask again."""
    operations = api.operations(paths)
    if not all(operation["status"] == "DONE" or _falls_short(api, operation) for operation in operations):
        return False
    for operation in operations:
        _raise_if_failed(api, operation)
    return True


def _tally(operation: Json) -> tuple[int, int]:
    """Of a bulk insert: the VMs asked for, and those that are made or still coming. Zeros if GCP does not say."""
    zones = (dig(operation, "instancesBulkInsertOperationMetadata", "perLocationStatus") or {}).values()

    def total(kind: str) -> int:
        return sum(zone.get(f"{kind}VmCount", 0) for zone in zones)

    coming = total("created") if operation["status"] == "DONE" else total("target") - total("failedToCreate")
    return request_ids.count(operation.get("clientOperationId", "")) if zones else 0, coming - total("deleted")


def _falls_short(api: Api, operation: Json) -> bool:
    """Whether a running bulk insert will give too few VMs, all of them listed already.

    Then the next zone can be asked now, and need not wait for this one's VMs to boot.
    """
    asked, coming = _tally(operation)
    if not 0 < coming < asked:
        return False
    batch = f"-{request_ids.batch(operation['clientOperationId'])}-"
    link = f"zones/{last(operation['zone'])}/instances"
    listed = api.items(link, f'labels.{tags.OWNER} = "{api.owner}"', "name,status")
    return sum(batch in vm["name"] and bodies.state_of(vm) in (PENDING, RUNNING) for vm in listed) >= coming


def _raise_if_failed(api: Api, operation: Json) -> None:
    if operation["operationType"] == "delete":
        error = GcpError.of(f"delete the {named(operation['targetLink'])}", operation)
        if error and error.status != 404:
            raise error
        return
    asked, coming = _tally(operation)
    related = [operation]
    if operation.get("operationGroupId") and (coming < asked or "error" in operation):
        # The causes are on the operations of the single VMs.
        link = short(operation["selfLink"]).rpartition("/")[0]
        related += api.items(link, f'operationGroupId = "{operation["operationGroupId"]}"')
    error = GcpError.of("start VMs", *related)
    if error and not error.transient:
        refusal = error.refusal()
        # The operation has ended, so unlike a call with no answer it makes no more VMs, and another zone may be asked.
        if refusal.reason == REJECTED and (error.outage or "INTERNAL_ERROR" in error.codes):
            refusal.reason = UNAVAILABLE
        raise refusal from error
    if not error and coming < asked:
        raise Refusal(SOLD_OUT, f"GCP gave {coming} of the {asked} VMs asked for.")
