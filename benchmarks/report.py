"""Medians, ratios and Markdown tables from the samples."""

from __future__ import annotations

import os
import platform
import re
import statistics
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from .cases import Case, Target

Sample = dict[str, Any]

COLUMNS = {
    "alive_s": "All nodes alive, s",
    "exit_s": "Command exits, s",
    "sent_kb": "Sent to the head, kB",
    "rerun_s": "Rerun, s",
    "first_up_s": "First `up`, s",
    "stop_s": "`stop`, s",
    "count_error_percent": "`spent` beside the meter, % off",
    "past_limit_minutes": "Past the limit, minutes of the price",
    "resume_s": "Resume, s",
    "rejoin_s": "Workers after the head, s",
    "join_s": "From boot to joined, s",
    "executions": "Remote executions per worker",
    "downloads": "Most downloads of one package",
    "node_memory_mb": "Our memory on a node, MB",
    "billed_idle_s": "Billed idle time, s",
    "create_spread_s": "First to last create call, s",
    "late_creates": "VMs requested after the first boot",
    "delete_s": "Job's end to the delete call, s",
    "runs": "Runs",
    "evictions": "Evictions",
    "cycle_s": "Two killed runs and the two that finish them, s",
    "orphans": "Resources left",
    "soak_s": "Soak, s",
    "watched_lost_s": "Task-seconds lost with the watcher",
    "unwatched_lost_s": "Task-seconds lost without",
    "large_write_s": "Write 512 MiB, s",
    "large_read_s": "Read 512 MiB, s",
    "small_write_s": "Write 10,000 files, s",
    "small_read_s": "Read 10,000 files, s",
    "workers": "Workers",
    "writes": "Writing calls",
    "calls": "All calls",
    "list_s": "List, s",
    "list_calls": "Calls to list",
    "head_cpu_s": "Head's CPU, s",
    "workers_cpu_s": "Workers' CPU, s",
    "controller_cpu_s": "Controller CPU, s",
    "rerun_cpu_s": "Controller CPU of a rerun, s",
    "controller_memory_mb": "Controller memory, MB",
}


def machine() -> dict[str, Any]:
    cpus = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpus.read_text()) if cpus.exists() else None
    return {
        "cpu": model[1] if model else platform.machine(),
        "cores": os.cpu_count(),
        "memory_gib": round(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30),
        "ray": version("ray"),
        "ansible_core": version("ansible-core"),
    }


def heading(facts: dict[str, Any]) -> str:
    text = "{cores} cores ({cpu}) and {memory_gib} GiB, shared by all hosts. Ray {ray}, ansible-core {ansible_core}.\n"
    return text.format(**facts)


def values(samples: list[Sample], contender: str, field: str) -> list[float]:
    return [sample[field] for sample in samples if sample["contender"] == contender and field in sample]


def verdict(target: Target, samples: list[Sample]) -> dict[str, Any]:
    figures = [values(samples, *figure) for figure in (target.figure, target.base) if figure]
    value, result = None, "not measured"
    if all(figures):
        value, *bases = map(statistics.median, figures)
        for base in bases:
            value = value - base if target.is_difference else value / base
        limits = {name: limit for name, limit in (("must", target.must), ("aim", target.aim)) if limit is not None}
        result = ", ".join(f"{name} {'met' if value <= limit else 'missed'}" for name, limit in limits.items())
    return {"title": target.title, "value": value, "must": target.must, "aim": target.aim, "result": result}


def verdicts(case: Case, samples: list[Sample]) -> list[dict[str, Any]]:
    return [verdict(target, samples) for target in case.targets]


def number(value: float | None) -> str:
    return "" if value is None else f"{round(value, 2):g}"


def cell(numbers: list[float]) -> str:
    if not numbers:
        return ""
    median, low, high = (f"{round(pick(numbers), 1):g}" for pick in (statistics.median, min, max))
    return median if low == high else f"{median} ({low} to {high})"


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (head, ["---"] * len(head), *rows))


def section(case: Case, samples: list[Sample]) -> str:
    fields = [field for field in COLUMNS if any(field in sample for sample in samples)]
    figures = [[name, *(cell(values(samples, name, field)) for field in fields)] for name in case.contenders]
    targets = [
        [row["title"], number(row["value"]), number(row["must"]), number(row["aim"]), row["result"]]
        for row in verdicts(case, samples)
    ]
    delay = f", boot delay {case.boot_delay:g} s" if case.boot_delay else ""
    delay += f", {case.link_ms} ms to the controller and back" if case.link_ms else ""
    runs = f"Median of {case.runs} runs, with the range." if case.runs > 1 else "One run."
    parts = [
        f"### {case.title}: 1 + {case.workers}{delay}\n\n{runs}\n",
        table(["Contender", *(COLUMNS[field] for field in fields)], figures),
        table(["Target", "Measured", "Must be at most", "Aim", "Result"], targets),
        *("**Failed:** {contender}, run {run}: {error}\n".format(**each) for each in samples if "error" in each),
    ]
    return "\n".join(parts)
