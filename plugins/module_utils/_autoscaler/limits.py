"""Decides when a cluster has been idle or up for too long. How it is then ended is the caller's business."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any, NamedTuple

from .._core.settings import AutoscalerSettings
from .._ray import busy
from .._system.layout import Layout
from .._system.system import HostError

# A head that is started again after its time is up must last until the run that started it can reach it.
_GRACE_SECONDS = 300


class Activity(NamedTuple):
    """What keeps the cluster in use, if anything does, and when a job last ended."""

    why: str = ""
    last: float = 0


def activity(layout: Layout) -> Activity:
    """In doubt, a cluster is in use. With Ray itself down there is no doubt."""
    if layout.launcher_state().get("state") not in ("running", "draining"):
        return Activity()
    try:
        return in_use(busy.look(layout))
    except (HostError, LookupError, TypeError, ValueError) as error:
        return Activity(f"Ray does not say what runs: {error}")


def in_use(work: busy.Work) -> Activity:
    reasons = [f"the job {name} runs" for name in work.jobs] + [f"the {name} is connected" for name in work.drivers]
    return Activity(next(iter(reasons + [f"the {name} runs" for name in work.actors]), ""), work.last)


class Limits:
    """`settings` has `idle_minutes` and `max_hours`; the hours count from `since`."""

    def __init__(self, settings: AutoscalerSettings, since: float, clock: Callable[[], float] = time.time) -> None:
        self.idle_minutes, self.max_hours, self.clock = settings["idle_minutes"], settings["max_hours"], clock
        self.since, self.why = since, ""
        self.started = self.active = clock()

    def observe(self, now: Activity) -> None:
        # It was in use at the last look, so it may have been until this one.
        if now.why or self.why:
            self.active = self.clock()
        self.why, self.active = now.why, max(self.active, min(now.last, self.clock()))

    def end(self) -> dict[str, Any] | None:
        """The `time` and `reason` of the cluster's end, if nothing changes."""
        ends = []
        if self.max_hours:
            seconds = self.max_hours * 3600
            at = max(self.since + seconds, self.started + min(seconds, _GRACE_SECONDS))
            ends.append((at, f"ray_max_hours is {self.max_hours:g}"))
        if self.idle_minutes and not self.why:
            reason = f"it is idle, and ray_idle_minutes is {self.idle_minutes:g}"
            ends.append((self.active + self.idle_minutes * 60, reason))
        return dict(zip(("time", "reason"), min(ends))) if ends else None

    def is_due(self) -> bool:
        end = self.end()
        return end is not None and end["time"] <= self.clock()

    def pause(self) -> float:
        end = self.end()
        return min(max(end["time"] - self.clock(), 1), 10) if end else 10
