"""What each node did when, and the chain of steps that decided how long a run took.

Times are seconds since the run began.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from .phases import OTHER, PHASES

CONTROLLER = "(controller)"
# Times from the hosts are late by the answer's way back to the controller.
_SLACK = 0.3


@dataclass(frozen=True)
class Span:
    node: str
    phase: str
    start: float
    end: float
    what: str
    failed: bool = False
    # The node did this by itself, while the controller went on.
    unattended: bool = False


def _of_worker(node: str, at: Mapping[str, float], asked: float, wait_ended: float, failed: bool) -> list[Span]:
    """The spans of a cloud's worker, from the times of its milestones. In the gaps it waited for the head."""
    gave_up = wait_ended if failed and at["reported"] <= at["called"] + _SLACK else at["reported"]
    installed = at.get("installed", gave_up)
    steps = [
        ("create", asked, at.get("powered"), "The cloud makes the VM"),
        ("boot", at.get("powered"), at.get("booted"), "The system starts"),
        ("install", at["called"], installed, "The worker installs its environment"),
    ]
    if "installed" in at:
        steps.append(("start", at.get("launched", installed), at.get("running", gave_up), "The worker starts Ray"))
    elif not failed:
        steps[-1] = ("install", at["called"], wait_ended, "The worker installs its environment and starts Ray")
    spans = [
        Span(node, phase, max(start, asked), end, what, unattended=True)
        for phase, start, end, what in steps
        if start is not None and end is not None and end > max(start, asked)
    ]
    return [*spans[:-1], *(replace(span, failed=failed) for span in spans[-1:])]


def _with_boot(spans: Sequence[Span], head: str, powered: float) -> list[Span]:
    """Split the head's creation where it was powered on, since a cloud may report it as created much later."""
    found = []
    for span in spans:
        if span.phase == "create" and span.start < powered < span.end:
            found += [replace(span, end=powered), Span(head, "boot", powered, span.end, "The system starts")]
        else:
            found.append(span)
    return found


def with_proof(
    spans: Sequence[Span], proof: Span, marks: Mapping[str, Mapping[str, float]], failed: Sequence[str]
) -> list[Span]:
    """Add the proof, which waits for all nodes and then has each run a task. `marks` holds each node's times."""
    wait_ended = min(max(marks.get(proof.node, {}).get("proving", 0), proof.start), proof.end)
    asked = min((span.start for span in spans if span.phase == "create"), default=0)
    spans = _with_boot(spans, proof.node, marks.get(proof.node, {}).get("powered", -1))
    started = {span.node: span.end for span in spans if span.phase == "start"}
    added = []
    for node, at in marks.items():
        if "called" in at and node not in started:
            added += _of_worker(node, at, asked, wait_ended, node in failed)
        elif at.get("running", 0) > started.get(node, proof.end):
            added.append(Span(node, "start", started[node], at["running"], "Ray starts", unattended=True))
    marked = {span.node for span in (*spans, *added) if span.failed}
    for node in dict.fromkeys([*marks, *failed]):
        if node not in marked:
            added.append(replace(proof, node=node, start=wait_ended, failed=node in failed))
    return [*spans, *added]


def _waited_for(span: Span, spans: Sequence[Span], head: str | None) -> Span | None:
    earlier = [other for other in spans if other.start < span.start]
    if not span.unattended:
        # Ansible begins a task when the one before has ended on every host. Only the proof waits for more.
        ended = [other for other in earlier if other.end <= span.start + _SLACK * other.unattended]
        choice = [other for other in ended if span.phase == "join" or not other.unattended]
    else:
        choice = [other for other in earlier if other.node == span.node and other.end >= span.start - _SLACK]
        choice = choice or [other for other in earlier if other.node == head]
        choice = choice or [other for other in earlier if other.end <= span.start and not other.unattended]
    return max(choice, key=lambda other: other.end, default=None)


def critical_path(spans: Sequence[Span], head: str | None) -> list[Span]:
    """From the last step back, what each one waited for. A step that was needed only in part is cut short."""
    path: list[Span] = []
    span = max(spans, key=lambda span: (span.end, span.node == head), default=None)
    while span:
        path.append(replace(span, end=min(span.end, path[-1].start)) if path else span)
        span = _waited_for(span, spans, head)
    return path[::-1]


def merged(spans: Sequence[Span]) -> list[Span]:
    """Join neighbours of one node and phase, naming the longest of them. Bookkeeping between them is left out."""
    runs: list[list[Span]] = []
    for span in spans:
        if span.phase == OTHER and span.end - span.start < _SLACK and not span.failed:
            continue
        last = runs[-1][-1] if runs else None
        if last and (last.node, last.phase) == (span.node, span.phase) and span.start - last.end < 2 * _SLACK:
            runs[-1].append(span)
        else:
            runs.append([span])
    return [
        replace(
            max(run, key=lambda span: span.end - span.start),
            start=run[0].start,
            end=max(span.end for span in run),
            failed=any(span.failed for span in run),
        )
        for run in runs
    ]


def shares(path: Sequence[Span], total: float) -> dict[str, float]:
    """The run's seconds by phase. Ansible's own time between tasks counts as `other`."""
    found = {phase: sum(span.end - span.start for span in path if span.phase == phase) for phase in PHASES}
    found = {phase: seconds for phase, seconds in found.items() if seconds}
    return {**found, OTHER: max(total - sum(found.values()), 0)}


def duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    return "{} min {:02} s".format(*divmod(round(seconds), 60))


def clock(seconds: float) -> str:
    return "{}:{:02}".format(*divmod(int(seconds), 60))
