"""What a run on Azure keeps between its stages."""

from __future__ import annotations

from dataclasses import dataclass, field

from .._cloud.state import CloudState
from .shapes import Figures


@dataclass
class AzureState(CloudState):
    # Written by `observe`. Whether the head has a system-assigned identity, and that one's id if it exists already.
    own_identity: bool = False
    principal: str | None = None
    # The named identity that the head signs in with; empty for its own.
    client_id: str = ""
    # Whether `prepare` must make the workers' identity, and whether `grant` has roles to change.
    make_nodes: bool = False
    regrant: bool = False
    # What a VM of each size has. `capacity` adds the sizes that the head's tag does not list.
    figures: Figures = field(default_factory=dict)
