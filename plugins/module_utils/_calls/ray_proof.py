"""What the module ray_proof does on a host."""

from __future__ import annotations

from .._autoscaler.paths import Places
from .._core.settings import Settings
from .._node import proof
from .._system.changes import Changes
from .._system.layout import Layout
from .dispatch import Data


def run(_: Changes, settings: Settings, nodes: Data, watch: Data | None = None, run_id: str = "") -> Data:
    found = proof.prove(settings, nodes, watch)
    if run_id and settings["service"] == "systemd" and "news" not in found:
        Places(Layout(settings)).resume(run_id)
    return found
