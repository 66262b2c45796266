"""The text of the host code that a call needs, as modules of a package named `rayfleet`."""

from __future__ import annotations

import base64
import json
import re
import zlib
from functools import cache
from pathlib import Path

from ...module_utils._core import providers

_UTILS = Path(__file__).parents[2] / "module_utils"
# Parsing the files would take longer than the rest of a call's work on the controller.
_IMPORT = re.compile(r"^ *from (\.\.?)([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_OF_EACH_CLOUD = re.compile(r'providers\.each\("(\w+)"\)')


@cache
def _read(module: str) -> tuple[str, list[str]]:
    """A module's text, and the modules of ours that it imports."""
    package, _, leaf = module.partition(".")
    text = (_UTILS / package / f"{leaf}.py").read_text("utf-8")
    imported: list[str] = []
    for dots, target, names in _IMPORT.findall(text):
        source = target if dots == ".." else f"{package}.{target}".rstrip(".")
        leaves = re.findall(r"(\w+)(?: as \w+)?", re.sub("#.*", "", names))
        imported += [source] if "." in source else [f"{source}.{name}" for name in leaves]
    imported += [f"_{name}.{part}" for part in _OF_EACH_CLOUD.findall(text) for name in providers.TITLES]
    return text, imported


def closure(*entries: str) -> dict[str, str]:
    """These modules, such as `_node.node`, and all of ours that they import. A package's text is empty."""
    sources = {"rayfleet": ""}
    pending = list(entries)
    while pending:
        module = pending.pop()
        if f"rayfleet.{module}" not in sources:
            sources[f"rayfleet.{module.partition('.')[0]}"] = ""
            sources[f"rayfleet.{module}"], imported = _read(module)
            pending += imported
    return sources


def name_of(module: str) -> str:
    """The name that `closure` takes, for the full name of a module in module_utils."""
    return ".".join(module.split(".")[-2:])


def pack(value: object) -> str:
    """An option of the module ray_call."""
    return base64.b64encode(zlib.compress(json.dumps(value, default=str).encode(), 1)).decode()


@cache
def for_call(module: str) -> str:
    """The packed code for a call to a function of this module, which is given by its full name.

    An action that runs for every host asks for it on import, so that Ansible's forks share one packing.
    """
    return pack(closure(name_of(module), "_system.dispatch", "_system.bytecode"))
