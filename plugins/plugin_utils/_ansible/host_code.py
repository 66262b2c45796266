"""The text of the host code that a call needs, as modules of a package named `rayfleet`."""

from __future__ import annotations

import re
from pathlib import Path

from ...module_utils._core import providers

_UTILS = Path(__file__).parents[2] / "module_utils"
# Parsing the files would take longer than the rest of a call's work on the controller.
_IMPORT = re.compile(r"^ *from (\.\.?)([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_OF_EACH_CLOUD = re.compile(r'providers\.each\("(\w+)"\)')


def closure(*entries: str) -> dict[str, str]:
    """These modules, such as `_node.node`, and all of ours that they import. A package's text is empty."""
    sources = {"rayfleet": ""}
    pending = list(entries)
    while pending:
        package, _, leaf = pending.pop().partition(".")
        if f"rayfleet.{package}.{leaf}" in sources:
            continue
        sources[f"rayfleet.{package}"] = ""
        text = sources[f"rayfleet.{package}.{leaf}"] = (_UTILS / package / f"{leaf}.py").read_text("utf-8")
        for dots, target, names in _IMPORT.findall(text):
            module = target if dots == ".." else f"{package}.{target}".rstrip(".")
            leaves = re.findall(r"(\w+)(?: as \w+)?", re.sub("#.*", "", names))
            pending += [module] if "." in module else [f"{module}.{name}" for name in leaves]
        pending += [f"_{name}.{part}" for part in _OF_EACH_CLOUD.findall(text) for name in providers.TITLES]
    return sources
