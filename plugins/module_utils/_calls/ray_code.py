"""What the module ray_code does on a host."""

from __future__ import annotations

from .._code import place
from .._core.settings import Settings
from .._system.changes import Changes
from .._system.layout import Layout
from .dispatch import Data


def run(changes: Changes, settings: Settings, wanted: Data, archives: Data, logins: Data) -> Data:
    kept = place.apply(settings, wanted, place.FromController(Layout(settings), archives, logins), changes)
    more = f" and {len(kept) - 5} more" if len(kept) > 5 else ""
    said = f"ray_file_mounts replaced files that it had not written. They were kept: {', '.join(kept[:5])}{more}"
    return {"warnings": [said] if kept else []}
