"""The zip file that a new worker fetches and the head's server runs: this collection's own host code."""

from __future__ import annotations

import sys
from pathlib import Path

from .._system import programs
from .._system.changes import Changes
from . import entry, server, worker  # noqa: F401  The entry imports the worker by its name.


def install(path: Path, changes: Changes) -> bool:
    """Write the modules that this process has imported, and return whether the file changed."""
    root = __name__.rsplit(".", 2)[0] + "."
    # The name that boot scripts of format 1 import.
    sources = {"rayfleet": "", "rayfleet_join": programs.source(entry)}
    for name, module in list(sys.modules.items()):
        package, _, leaf = name.removeprefix(root).partition(".")
        if name.startswith(root) and leaf:
            sources.update({f"rayfleet.{package}": "", f"rayfleet.{package}.{leaf}": programs.source(module)})
    return programs.install_compiled(path, sources, f"rayfleet.{server.__name__.removeprefix(root)}", changes)
