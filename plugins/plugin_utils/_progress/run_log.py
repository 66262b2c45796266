"""Follows one run that brings up a cluster, and reports its progress. It reads no clock: callers pass the time."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from ...module_utils._core.settings import Settings
from ...module_utils._core.values import listed
from . import timeline
from .phases import MEANINGS, OTHER, PHASES
from .timeline import CONTROLLER, Span, clock, duration

QUIET_SECONDS = 30
_COUNT_SECONDS = 1
# These tasks run for one host, and wait for something else.
_AWAITED = {"create": "the cloud", "join": "the head"}
_STATES = {"configuring": "installing", "failed": "failed"}


def line(now: float, text: str) -> str:
    return f"rayfleet {clock(now)}  {text}"


@dataclass(frozen=True)
class Step:
    """A task. `module` is its name within this collection, or empty."""

    id: str
    module: str
    phase: str
    what: str


class RunLog:
    def __init__(self, say: Callable[[str], None], say_detail: Callable[[str], None] | None = None) -> None:
        """The lines within a phase, which are counts and waits, go to `say_detail` if there is one."""
        self._say, self._say_detail = say, say_detail
        self.spans: list[Span] = []
        # Set once the run makes VMs, or probes hosts that are to be nodes. For other runs nothing is shown.
        self.settings: Settings | None = None
        self.head: str | None = None
        self.nodes: dict[str, None] = {}
        self.joined: set[str] = set()
        self.proved = False
        self._running: dict[tuple[str, str], tuple[Step, float]] = {}
        self._update: Mapping[str, Any] = {}
        self._on_cloud = False
        self._phases_shown = 0
        self._parsed: Settings | None = None
        self._count = ""
        self._counted = self._last_shown = -float(_COUNT_SECONDS)

    def say(self, now: float, text: str, is_detail: bool = True) -> None:
        self._last_shown = now
        if is_detail and self._say_detail:
            self._say_detail(text)
        else:
            self._say(line(now, text))

    def start(self, now: float, step: Step, host: str) -> None:
        self._running[step.id, host] = step, now
        if step.phase == "create" or (step.module == "ray_probe" and self.nodes):
            self.settings = self._parsed
        if self.settings and step.phase in PHASES[self._phases_shown :]:
            self._phases_shown = PHASES.index(step.phase) + 1
            self.say(now, f"{step.phase}: {MEANINGS[step.phase]}", is_detail=False)

    def skip(self, step_id: str, host: str) -> None:
        self._running.pop((step_id, host), None)

    def end(self, now: float, step_id: str, host: str, node: str, failed: bool, result: Mapping[str, Any]) -> None:
        """`node` is where the task ran: the host, or its delegate."""
        if (step_id, host) not in self._running:
            return
        step, began = self._running.pop((step_id, host))
        span = Span(node, step.phase, began, now, step.what, failed)
        if step.module == "ray_proof" and "marks" in self._update:
            marks, self.proved = self._update["marks"], not failed
            self.spans = timeline.with_proof(self.spans, span, marks, list(self._update["absent"]))
            self._update = {}
            return
        self.spans.append(span)
        if not failed:
            self._read_result(step.module, host, result)
        if step.phase == "start" and not self._on_cloud:
            self._show_count(now, at_once=not self._running)

    def _read_result(self, module: str, host: str, result: Mapping[str, Any]) -> None:
        if module == "ray_pools" and "settings" in result:
            self._on_cloud, self._parsed = True, result["settings"]
        elif module == "ray_settings" and result.get("for_node"):
            self._parsed = self._parsed or result["settings"]
            self.nodes[host], self.head = None, result["head"]
        elif module == "ray_probe" and result.get("running"):
            self.joined.add(host)
        elif module == "ray_node" and result.get("need"):
            self.joined.discard(host)
        elif module in ("ray_node", "ray_service") and host != self.head:
            # A worker's start returns when it has joined. A head's returns at once, so it counts once a worker has.
            self.joined |= {host, self.head or host}

    def on_update(self, now: float, update: Mapping[str, Any]) -> None:
        """From the proof: all `nodes`, the state of each that is `absent` and, at its end, their `marks` as ages."""
        self._update = dict(update)
        if "marks" in update:
            times = {node: {mark: now - age for mark, age in ages.items()} for node, ages in update["marks"].items()}
            self._update = {**update, "marks": times}
        self.nodes = dict.fromkeys(update["nodes"])
        self.joined = set(self.nodes) - set(update["absent"])
        self._show_count(now, at_once=True)

    def count(self) -> str:
        return f"{len(self.joined & set(self.nodes))} of {len(self.nodes)} joined"

    def _show_count(self, now: float, at_once: bool) -> None:
        states = Counter(_STATES.get(state) for state in self._update.get("absent", {}).values())
        text = self.count() + "".join(f", {states[state]} {state}" for state in _STATES.values() if states[state])
        if self.joined and text != self._count and (at_once or now - self._counted >= _COUNT_SECONDS):
            self._count, self._counted = text, now
            self.say(now, text)

    def tick(self, now: float) -> None:
        """Say what holds up a long task, which also keeps a CI job from being ended for its silence."""
        running = [(step, began, host) for (_, host), (step, began) in self._running.items() if step.phase != OTHER]
        if not self.settings or not running:
            return
        step, began, _ = running[0]
        if now - max(self._last_shown, began) >= QUIET_SECONDS:
            absent = [name for name, state in self._update.get("absent", {}).items() if state != "failed"]
            names = absent or [_AWAITED.get(step.phase, host) for _, _, host in running]
            self.say(now, f"{step.phase}: waiting for {listed(names, 3)}" + (f" ({self.count()})" if absent else ""))

    def close(self, now: float) -> None:
        """Tasks that an interrupt has cut short end here. What ran on localhost was the controller's own work."""
        self.spans += [
            Span(host, step.phase, began, now, step.what) for (_, host), (step, began) in self._running.items()
        ]
        self._running.clear()
        if "localhost" not in self.nodes:
            self.spans = [replace(span, node=CONTROLLER) if span.node == "localhost" else span for span in self.spans]
        # The call that asks the cloud for all VMs returns when the head's runs.
        first = next((span for span in self.spans if span.phase == "create"), None)
        if first and self.head and any(span.phase == "boot" and span.node == self.head for span in self.spans):
            self.spans[self.spans.index(first)] = replace(first, node=self.head)

    def has_worked(self) -> bool:
        """A run that is refused by its checks leaves nothing behind, not even a timeline."""
        begun = [step.phase for step, _ in self._running.values()]
        return any(phase not in ("check", OTHER) for phase in (*begun, *(span.phase for span in self.spans)))

    def outcome(self, total: float, ending: str = "") -> str:
        """`ending` is `failed` or `interrupted`, or empty."""
        if ending:
            return f"{ending} after {duration(total)}" + (f" with {self.count()}" if self.nodes else "")
        return f"{self.count()} in {duration(total)}" if self.proved else f"done in {duration(total)}"

    def summary(self, total: float) -> list[str]:
        path = timeline.merged(timeline.critical_path(self.spans, self.head))
        shares = timeline.shares(path, total)
        lines = [f"Time      {', '.join(f'{phase} {duration(seconds)}' for phase, seconds in shares.items())}"]
        for span in sorted(path, key=lambda span: span.start - span.end)[:1]:
            lines.append(f"Longest   {span.phase} on {span.node}, {duration(span.end - span.start)}: {span.what}")
        if failed := {span.node: f"{span.node} ({span.phase})" for span in self.spans[::-1] if span.failed}:
            lines.append(f"Failed    {listed(sorted(failed.values()), 3)}")
        return lines
