"""Azure's error bodies, kept word for word and sorted by what can be done about them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from .._cloud.model import NO_QUOTA, REJECTED, SOLD_OUT, CloudError, Refusal, suppress_status

T = TypeVar("T")

SOLD_OUT_CODES = {
    "SkuNotAvailable",
    "AllocationFailed",
    "ZonalAllocationFailed",
    "OverconstrainedAllocationRequest",
    "OverconstrainedZonalAllocationRequest",
    "SpotPriceGreaterThanProvidedMaxPrice",
    "AzureSpotIsNotSupportedForThisVMSize",
}


def _entries(error: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    yield str(error.get("code") or "Error"), str(error.get("message") or "")
    for detail in error.get("details") or []:
        if isinstance(detail, Mapping):
            yield from _entries(detail)


class AzureError(CloudError):
    def __init__(self, doing: str, error: Mapping[str, Any], status: int = 200) -> None:
        # A failed scale-out repeats one cause for each VM.
        entries = list(dict.fromkeys(_entries(error)))
        self.status = status
        self.codes = {code for code, _ in entries}
        self.denied = bool(self.codes & {"AuthorizationFailed", "LinkedAuthorizationFailed"})
        self.detail = " ".join(f"{code}: {message}" for code, message in entries[:4])
        super().__init__(f"Azure could not {doing}. {self.detail}")

    def refusal(self, count: int = 0) -> Refusal:
        """What this means for a request for `count` VMs."""
        if self.codes & SOLD_OUT_CODES:
            return Refusal(SOLD_OUT, self.detail)
        if "QuotaExceeded" in self.codes or ("OperationNotAllowed" in self.codes and "quota" in self.detail.lower()):
            figures = re.search(r"Limit: (\d+), Current Usage: (\d+), Additional Required: ([1-9]\d*)", self.detail)
            room = (int(figures[1]) - int(figures[2])) * count // int(figures[3]) if figures else 0
            return Refusal(NO_QUOTA, self.detail, room)
        return Refusal(REJECTED, self.detail)


def unless_denied(call: Callable[[], T]) -> T | None:
    with suppress_status(403):
        return call()
    return None
