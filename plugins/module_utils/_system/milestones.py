"""When a node passed each step of its start, for a run's timeline.

A mark travels as its age in seconds, so the clocks of worker, head and controller need not agree.
"""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .._core.settings import Settings
from .layout import Layout

_passed: dict[str, float] = {}


def note(mark: str) -> None:
    """A step that is tried again keeps the time of its first try."""
    _passed.setdefault(mark, time.monotonic())


def _age_of_process(pid: str) -> float:
    ticks = int(Path("/proc", pid, "stat").read_text().rpartition(")")[2].split()[19])
    return time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / os.sysconf("SC_CLK_TCK")


def of_launcher(layout: Layout) -> dict[str, float]:
    """When Ray was `launched`, which on a worker is when its head answered, and since when it is `running`."""
    state = layout.launcher_state()
    ages = {"launched": time.time() - state["started"]} if state.get("started") else {}
    if state.get("state") == "running":
        with contextlib.suppress(OSError):
            ages["running"] = time.time() - layout.state.stat().st_mtime
    return ages


def noted() -> dict[str, float]:
    """The marks of this process, and when the host was `powered`, which is when its init began."""
    ages = {mark: time.monotonic() - when for mark, when in _passed.items()}
    with contextlib.suppress(OSError):
        ages["powered"] = _age_of_process("1")
    return ages


def of_this_worker(settings: Settings | None = None) -> dict[str, float]:
    """For a worker's report. It had `booted` when its boot script began."""
    return {**noted(), "booted": _age_of_process("self"), **(of_launcher(Layout(settings)) if settings else {})}


def of_report(report: Mapping[str, Any], path: Path) -> dict[str, float]:
    """A worker's marks as of now, given the file in which the head put its report."""
    since = time.time() - path.stat().st_mtime
    return {**{mark: age + since for mark, age in report.get("marks", {}).items()}, "reported": since}
