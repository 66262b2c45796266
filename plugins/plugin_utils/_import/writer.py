"""A converted file and its report, as text."""

from __future__ import annotations

import re
from typing import Any

import yaml

from .report import A_DEFAULT, CHANGED, DROPPED, EMPTY, OUTCOMES, Report

_TEMPLATE = re.compile(r"\{[{%#]|^#jinja2:")
_SECRET = (
    *("ray_env_vars", "ray_container_options", "ansible_ssh_common_args", "metadata"),
    *("ray_entrypoint", "ray_runtime_env", "start_params", "env", "command", "args"),
)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def text(self, value: str) -> yaml.ScalarNode:
        # Ansible would run the user's braces as a template, on the controller.
        tag = "!unsafe" if _TEMPLATE.search(value) else "tag:yaml.org,2002:str"
        odd = not value.replace("\n", "").isprintable()
        return self.represent_scalar(tag, value, '"' if odd else "|" if "\n" in value else None)

    def nothing(self, value: None) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:null", "")


_Dumper.add_representer(str, _Dumper.text)
_Dumper.add_representer(type(None), _Dumper.nothing)


def inventory(content: dict[str, Any], title: str) -> str:
    plain_keys_first = sorted(content.items(), key=lambda pair: pair[1] is None or isinstance(pair[1], dict))
    blocks = [
        ("\n" if index and isinstance(value, dict) else "")
        + yaml.dump({key: value}, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**20)
        for index, (key, value) in enumerate(plain_keys_first)
    ]
    return f"---\n# Converted from {title}.\n" + "".join(blocks)


def masked(content: Any, hide: bool = False) -> Any:
    """For a diff: without the values that may be secret, which commands are among."""
    if isinstance(content, dict):
        return {key: masked(item, hide or key in _SECRET or key.endswith("_commands")) for key, item in content.items()}
    if isinstance(content, list):
        return [masked(item, hide) for item in content]
    return "********" if hide else content


def report_text(report: Report) -> str:
    lines = []
    for outcome in OUTCOMES:
        entries = [entry for entry in report.entries if entry.outcome == outcome]
        lines += [f"{outcome.capitalize()} ({len(entries)})"]
        lines += [f"  {entry.setting} -> {entry.reason}" for entry in entries]
    if report.warnings:
        lines += [f"Warnings ({len(report.warnings)})", *(f"  {warning}" for warning in report.warnings)]
    return "\n".join(lines)


def summary(report: Report) -> str:
    """The names of what did not carry over as it was."""
    parts = []
    for outcome in (CHANGED, DROPPED):
        names = dict.fromkeys(
            e.setting for e in report.entries if e.outcome == outcome and not e.reason.startswith((EMPTY, A_DEFAULT))
        )
        parts += [f"{outcome.capitalize()}, wholly or in part: {', '.join(names)}."] if names else []
    return " ".join(parts)
