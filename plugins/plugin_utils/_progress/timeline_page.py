"""A run's timeline as one HTML page, with no script and nothing to fetch."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from . import timeline
from .phases import OTHER, PHASES
from .timeline import CONTROLLER, Span

_TICKS = (0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600)
_LISTED_STEPS = 8


def _natural(name: str) -> list[Any]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", name))]


def _rows(spans: Sequence[Span], path: Sequence[Span], head: str | None) -> list[dict[str, Any]]:
    order = sorted(spans, key=lambda span: (span.node != CONTROLLER, span.node != head, _natural(span.node), span.node))
    rows = []
    for node, own in itertools.groupby(order, lambda span: span.node):
        bars = timeline.merged(sorted(own, key=lambda span: span.start))
        critical = [span for span in path if span.node == node]
        if bars:
            extent = {"start": bars[0].start, "end": max(bar.end for bar in bars)}
            failed = any(bar.failed for bar in bars)
            # The controller works on a head while Ray starts there.
            beside = [bar for bar in bars if any(other.start < bar.start < other.end - 0.5 for other in bars)]
            rows.append(
                {"node": node, "bars": bars, "beside": beside, "critical": critical, "failed": failed, **extent}
            )
    return rows


def _links(path: Sequence[Span], rows: Sequence[dict[str, Any]]) -> list[tuple[float, int]]:
    """The corners of the line that follows the critical path from row to row, as (time, row)."""
    place = {row["node"]: index for index, row in enumerate(rows)}
    points = []
    for span, following in itertools.zip_longest(path, path[1:]):
        points += [(span.start, place[span.node]), (following.start if following else span.end, place[span.node])]
    return points


def render(
    *, name: str, outcome: str, failed: bool, began: str, total: float, head: str | None, spans: Sequence[Span]
) -> str:
    total = max(total, 0.1)
    path = timeline.merged(timeline.critical_path(spans, head))
    rows = _rows(spans, path, head)
    step = next((tick for tick in _TICKS if total / tick <= 12), total // 12)
    longest = sorted(path, key=lambda span: span.start - span.end)[:_LISTED_STEPS]
    pages = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    pages.filters.update(duration=timeline.duration, percent=lambda seconds: f"{100 * seconds / total:.3f}%")
    pages.filters["brief"] = lambda seconds: timeline.clock(seconds) if seconds >= 60 else timeline.duration(seconds)
    ticks = [index * step for index in range(int(total * 0.95 / step) + 1)]
    return pages.from_string(Path(__file__).with_name("timeline.html.j2").read_text("utf-8")).render(
        name=name,
        outcome=outcome,
        failed=failed,
        began=began,
        total=total,
        head=head,
        rows=rows,
        phases=[phase for phase in (*PHASES, OTHER) if phase == OTHER or any(span.phase == phase for span in spans)],
        shares=timeline.shares(path, total),
        ticks=[(tick, timeline.clock(tick) if total > 120 else f"{tick:g} s") for tick in ticks],
        line=" ".join(f"{1000 * time / total:.1f},{row + 0.5}" for time, row in _links(_visible(path, total), rows)),
        steps=[span for span in path if span in longest and span.end - span.start >= total / 100],
    )


def _visible(path: Sequence[Span], total: float) -> list[Span]:
    """Without the steps too short to see, for which the line would only jump up and down."""
    return [span for span in path if span.end - span.start >= total / 150]
