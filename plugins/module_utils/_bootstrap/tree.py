"""The head tells each new worker which other one to ask, so that the workers form a tree of logarithmic depth."""

from __future__ import annotations

import threading
import time
from collections.abc import Hashable

# Each worker serves this many others.
FAN = 4
# A worker that asked longer ago may be gone, and is not named to others.
FRESH_SECONDS = 120


class Tree:
    """A worker is served by one that asked before it, so no two wait for each other."""

    def __init__(self, roots: int) -> None:
        """The first `roots` workers of a group have no other to ask."""
        self._roots = roots
        # For each group, in the order of first asking: until when each address may be named to others.
        self._groups: dict[Hashable, dict[str, float]] = {}
        self._lock = threading.Lock()

    def source(self, group: Hashable, address: str, failed: str | None = None) -> str | None:
        """`group` is what the workers have in common. The one that has `failed` this worker is named no more."""
        with self._lock:
            members, now = self._groups.setdefault(group, {}), time.monotonic()
            members[address] = now + FRESH_SECONDS
            if failed in members:
                members[failed] = 0
            before = [other for other, until in members.items() if until > now or other == address]
            place = before.index(address) - self._roots
            return before[place // FAN] if place >= 0 else None

    def leave(self, address: str) -> None:
        with self._lock:
            for members in self._groups.values():
                if address in members:
                    members[address] = 0

    def has_members(self) -> bool:
        with self._lock:
            return any(until > time.monotonic() for members in self._groups.values() for until in members.values())
