"""GCP's errors, kept word for word and sorted by what can be done about them."""

from __future__ import annotations

from collections.abc import Iterable

from .._cloud.data import Json, dig
from .._cloud.model import NO_QUOTA, REJECTED, SOLD_OUT, CloudError, Refusal

# A refused call has reasons in camel case, and a failed operation has codes in capitals.
_SOLD_OUT = {"insufficientCapacity", "ZONE_RESOURCE_POOL_EXHAUSTED", "ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS"}
_NO_QUOTA = {"quotaExceeded", "QUOTA_EXCEEDED"}
_RETRYABLE = {"rateLimitExceeded", "resourceNotReady", "RESOURCE_NOT_READY", "RESOURCE_OPERATION_RATE_EXCEEDED"}
_DENIED = {"forbidden", "PERMISSION_DENIED", "insufficientPermissions", "SERVICE_ACCOUNT_ACCESS_DENIED"}
# This one sums up a bulk insert, and may come with or without its cause.
SUMMARY = "VM_MIN_COUNT_NOT_REACHED"
QUOTA_PROJECT_DENIED = "USER_PROJECT_DENIED"
_PREEMPTED = "UNSUPPORTED_OPERATION"


class GcpError(CloudError):
    def __init__(self, doing: str, entries: Iterable[Json], status: int) -> None:
        # A bulk insert repeats one cause for each VM.
        pairs = dict.fromkeys(
            (str(item.get("reason") or item.get("status") or item.get("code")), item.get("message", ""))
            for item in entries
        )
        self.status = status
        # For a `disabled` API: whether Service Usage says that our project has enabled it, if that was asked.
        self.enabled_here: bool | None = None
        self.codes = {code for code, _ in pairs}
        self.denied = bool(self.codes & _DENIED)
        self.detail = " ".join(f"{code}: {message}" for code, message in list(pairs)[:4])
        super().__init__(f"GCP could not {doing}. {self.detail}")

    @classmethod
    def unanswered(cls, doing: str, cause: Exception) -> GcpError:
        return cls(doing, [{"reason": "No answer", "message": str(cause)}], 503)

    @classmethod
    def of(cls, doing: str, *operations: Json) -> GcpError | None:
        """Why these operations failed; None if none did."""
        failed = [operation for operation in operations if dig(operation, "error", "errors")]
        entries = [entry for operation in failed for entry in operation["error"]["errors"]]
        return cls(doing, entries, failed[0].get("httpErrorStatusCode", 400)) if failed else None

    @property
    def retryable(self) -> bool:
        """GCP has turned the call away, and may take it later. An API takes minutes to hear that it is enabled."""
        return self.status == 429 or bool(self.codes & _RETRYABLE or self.enabled_here)

    @property
    def outage(self) -> bool:
        """GCP's own trouble, after which the call may or may not have taken effect."""
        return self.status in (500, 502, 503, 504) and not self.codes & {*_SOLD_OUT, SUMMARY}

    @property
    def disabled(self) -> bool:
        """The API is not enabled, in the project that the message names."""
        return "SERVICE_DISABLED" in self.codes

    @property
    def forbidden(self) -> bool:
        """IAM itself says no. It says the same of a service account that is deleted, or very new."""
        return self.status == 403 and self.codes <= {*_DENIED, "IAM_PERMISSION_DENIED"}

    @property
    def inaccessible(self) -> bool:
        """The service is closed to this caller: by a missing right, or by a network that lets only others through."""
        return self.status == 403 or self.outage

    @property
    def transient(self) -> bool:
        """Asking again for the same VMs may work: they were preempted while being made, or came too fast."""
        causes = self.codes - {SUMMARY}
        return bool(causes) and causes <= _RETRYABLE | ({_PREEMPTED} if "preempt" in self.detail.lower() else set())

    def refusal(self) -> Refusal:
        """What this means for a request for VMs."""
        if self.codes & _NO_QUOTA:
            return Refusal(NO_QUOTA, self.detail)
        if self.codes & _SOLD_OUT or self.codes == {SUMMARY}:
            return Refusal(SOLD_OUT, self.detail)
        return Refusal(REJECTED, self.detail)
