"""What the module ray_autoscaler does on a host."""

from __future__ import annotations

from .._autoscaler import install
from .._autoscaler.paths import CONFIG, Places
from .._system.changes import Changes
from .._system.layout import Layout
from .dispatch import Data


def run(changes: Changes, name: str, config: Data | None, sources: Data, run_id: str) -> Data:
    layout = Layout({"cluster_name": name, "service": "systemd"})
    ends = install.install(layout, config, sources, run_id, changes) if config else None
    installed = (layout.config / CONFIG).exists()
    if installed and not config:
        install.pause(layout, run_id, changes)
    return {"ends": ends, "installed": installed, "pause": str(Places(layout).pauses / run_id)}
