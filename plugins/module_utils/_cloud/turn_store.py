"""Where a cloud keeps the turn of the one run that may change a cluster: a free resource with a name of its own."""

from __future__ import annotations

from typing import NamedTuple, Protocol

from . import tags
from .model import CloudError

TAG = tags.PREFIX + "turn"
RENEW_SECONDS = 5.0
# After this time without a renewal, the controller is taken to have lost its power or its network.
LAPSE_SECONDS = 30.0


class Stored(NamedTuple):
    # Tells this resource from an earlier or a later one of the same name.
    identity: str
    # Up to 256 characters. Whoever may read the cloud's resources can see it.
    text: str
    # When `create` made it, by this machine's clock.
    made: float = 0


class TurnStore(Protocol):
    """`Cloud.destroy` neither reports nor waits for this resource. A call for one that has gone does nothing."""

    def read(self) -> Stored | None:
        """It may lag behind the writes."""

    def create(self, text: str) -> Stored | None:
        """None if the name is taken. Of the callers at one moment, at most one succeeds."""

    def renew(self, own: Stored) -> bool:
        """Store its text. False if it has gone."""

    def evict(self, other: Stored) -> None: ...

    def release(self, own: Stored) -> None:
        """Delete it, with whatever `create` had to make for it and nothing else has used."""


class NameInUse(CloudError):
    status = 409

    def __init__(self, resource: str) -> None:
        super().__init__(f"The {resource} exists without rayfleet's tags, so it is not ours to change.")
