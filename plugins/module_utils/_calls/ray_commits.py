"""What the module ray_commits does on the head."""

from __future__ import annotations

from collections.abc import Sequence

from .._bootstrap import artifacts
from .._code import place
from .._core.settings import Settings
from .._system.changes import Changes
from .._system.layout import Layout
from .dispatch import Data


def run(changes: Changes, settings: Settings, repos: Sequence[Data], logins: Data, keep: Sequence[str]) -> Data:
    pins = place.resolve(settings, repos, logins, keep, changes)
    return {"pins": pins, "parcels": artifacts.stored(Layout(settings)) if settings["service"] == "systemd" else []}
