"""Why a run failed, for its last lines."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from ...module_utils._core.values import listed

_CAUSES = 4
_LINES = 40


def message(result: Mapping[str, Any]) -> str:
    """Of a failed task or its first failed item. Empty under no_log."""
    failed = next(
        (item for item in result.get("results") or () if isinstance(item, Mapping) and item.get("failed")), result
    )
    text = failed.get("msg") or ""
    return ("\n".join(map(str, text)) if isinstance(text, list) else str(text)).strip()


def in_full(result: Mapping[str, Any]) -> str:
    """With what a failed program or module has printed, where the message lacks that."""
    text = message(result)
    printed = (str(result.get(key) or "").strip() for key in ("stderr", "module_stderr"))
    return "\n".join(filter(None, [text, *(each for each in printed if each not in text)]))


def last_lines(
    causes: Mapping[str, str], failed: Collection[str], several_hosts: bool, rest_is: str = "above"
) -> list[str]:
    """`causes` has each host's latest message, oldest first. Hosts with the same one are named together.

    `rest_is` says where the reader finds what is left out.
    """
    hosts_by_cause: dict[str, list[str]] = {}
    for host, cause in causes.items():
        if host in failed and cause:
            hosts_by_cause.setdefault(cause, []).append(host)
    lines = [f"{len(hosts_by_cause) - _CAUSES} more errors are {rest_is}."] if len(hosts_by_cause) > _CAUSES else []
    for cause, hosts in list(hosts_by_cause.items())[-_CAUSES:]:
        first, *rest = cause.splitlines()
        where = f" on {listed(hosts, 5)}" if several_hosts else ""
        lines += [f"Error{where}: {first}", *[f"(more is {rest_is})"] * (len(rest) > _LINES), *rest[-_LINES:]]
    return lines
