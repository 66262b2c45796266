"""A notice that this host is about to go. Each cloud's `eviction.py` turns its own events into these."""

from __future__ import annotations

from typing import NamedTuple


class Notice(NamedTuple):
    # The same for as long as the event lasts.
    event: str
    reason: str
    # Seconds since 1970.
    deadline: float


def earliest(notices: list[Notice]) -> Notice | None:
    return min(notices, key=lambda notice: notice.deadline, default=None)
