"""A run's turn is a security group that nothing uses, in the cluster's resource group.

Azure's specification has no PUT that only creates one, but it answers 201 to the caller who did and 200 to the others.
Those may have overwritten the tags, so a turn is known by its `resourceGuid`, and a renewal puts the text back.
"""

from __future__ import annotations

import time

from .._cloud import calls, tags
from .._cloud.data import Json, dig
from .._cloud.model import suppress_status
from .._cloud.turn_store import TAG, NameInUse, Stored
from . import teardown
from .arm import NIC, NSG
from .errors import AzureError
from .network import Layout
from .origin import turn_name

# Another caller is making or deleting the turn, or its resource group.
_CONTESTED = {
    *("PreconditionFailed", "AnotherOperationInProgress", "InvalidResourceLocation"),
    *("InvalidResourceGroupLocation", "ResourceGroupBeingDeleted", "ResourceGroupNotFound"),
    *("ConflictingConcurrentWriteNotAllowed", "RetryableError"),
}


def _identity(found: Json | None) -> str:
    return str(dig(found, "properties", "resourceGuid") or "")


class AzureTurns:
    def __init__(self, layout: Layout) -> None:
        self._layout, self._arm, self._name = layout, layout.arm, turn_name(layout.owner)

    def _tags(self, text: str) -> dict[str, str]:
        return {**self._layout.common["tags"], TAG: text}

    def _get(self) -> Json | None:
        found = self._arm.get_plain(NSG, self._name)
        if found and not tags.owned(found.get("tags"), self._layout.owner):
            raise NameInUse(f"{NSG.noun} {self._name}")
        return found

    def read(self) -> Stored | None:
        found = self._get()
        return Stored(_identity(found), found["tags"].get(TAG, "")) if found else None

    def create(self, text: str) -> Stored | None:
        group, found = calls.together(self._arm.get_group, self._get)
        if found:
            return None
        try:
            if not group:
                self._arm.put_group(self._layout.common)
            made = self._arm.create_plain(NSG, self._name, {**self._layout.common, "tags": self._tags(text)})
        except AzureError as error:
            if error.codes.isdisjoint(_CONTESTED):
                raise
            return None
        return Stored(_identity(made), text, time.time()) if made else None

    def _change(self, wanted: Stored, method: str, body: Json | None = None) -> bool:
        """Only while the resource is the one that is wanted."""
        is_there = False

        def attempt() -> bool:
            nonlocal is_there
            found = self._get()
            is_there = bool(found) and _identity(found) == wanted.identity
            try:
                if found and is_there:
                    self._arm.change_plain(method, NSG, found, body)
            except AzureError as error:
                # Azure cancels an operation that a later write supersedes.
                if error.status not in (404, 412) and error.codes.isdisjoint({*_CONTESTED, "Canceled"}):
                    raise
                return False
            return True

        calls.until(attempt, f"the {NSG.noun} {self._name}")
        return is_there

    def renew(self, own: Stored) -> bool:
        return self._change(own, "PATCH", {"tags": self._tags(own.text)})

    def evict(self, other: Stored) -> None:
        self._change(other, "DELETE")

    def _is_all_there_is(self, own: Stored) -> bool:
        """Whether the resource group is ours, and holds only this turn."""
        if self._arm.get_plain(NIC, self._layout.nic_name) or _identity(self._get()) != own.identity:
            return False
        return teardown.destroy(self._arm, self._layout.owner, check=True)[0] == [f"resource group {self._arm.group}"]

    def release(self, own: Stored) -> None:
        if self._is_all_there_is(own):
            with suppress_status(404):
                self._arm.delete_group()
        else:
            self.evict(own)
