"""`doctor`: prints the target's findings, and fails if one of them is serious."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping
from typing import Any

from ...module_utils._core.values import InputError, listed
from .._ansible import hints
from .._ansible.remote_action import read_by_a_program
from .._progress import report_file
from . import status
from .target import Checks, Finding, Outcome, Target

_WRAPPER = textwrap.TextWrapper(110, "  ", "    ", break_long_words=False, break_on_hyphens=False)


def report(checks: Checks) -> tuple[str, int]:
    """The text, and the number of problems. Hosts with the same finding are named together."""
    lines, problems, warnings = [], 0, 0
    for title, findings in checks.items():
        merged: dict[tuple[str, bool], list[str]] = {}
        for finding in findings or ():
            merged.setdefault((" ".join(finding.text.split()), finding.serious), []).extend(finding.hosts)
        serious = sum(serious for _, serious in merged)
        problems, warnings = problems + serious, warnings + len(merged) - serious
        verdict = "not checked" if findings is None else "PROBLEM" if serious else "warning" if merged else "ok"
        lines.append(f"{title:<14} {verdict}")
        for (text, _), names in merged.items():
            lines += _WRAPPER.wrap(f"{listed(names)}: {text}" if names else text)
    counts = [f"{count} {word}{'s' * (count != 1)}" for count, word in ((problems, "problem"), (warnings, "warning"))]
    return "\n".join([*lines, f"{counts[0]}, {counts[1]}."]), problems


def run(target: Target, quota: Mapping[str, Any] | None = None) -> Outcome:
    """`quota` has the `problems` and `cautions` that a cloud's quota check has found."""
    found = target.diagnose()
    # Masked before they are wrapped, since a line break would hide a secret from the mask.
    checks = {
        title: None
        if findings is None
        else [each._replace(text=hints.reworded(target.mask(each.text))) for each in findings]
        for title, findings in found.checks.items()
    }
    if quota:
        warnings = (Finding(text, serious=False) for text in quota["cautions"])
        checks["Quota"] = [*map(Finding, quota["problems"]), *warnings]
    text, problems = report(checks)
    report_file.add(checks={title: made and [each._asdict() for each in made] for title, made in checks.items()})
    if found.status:
        target.cache.write_status(found.status.nodes, **found.status.stored)
        # The checks repeat the problems.
        text = target.mask("\n".join(status.describe(found.status._replace(problems=())))) + f"\n{text}"
    if not problems or read_by_a_program():
        return Outcome([text], bool(problems))
    # Ansible prints a failure's message twice, so the report is printed separately.
    target.action.say(f"{text}\n")
    raise InputError(f"{text.splitlines()[-1]} See above.")
