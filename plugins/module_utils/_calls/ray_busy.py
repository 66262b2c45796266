"""What the module ray_busy does on a host."""

from __future__ import annotations

from .._core.settings import Settings
from .._node import probe, service
from .._system.changes import Changes
from .._system.layout import Layout
from .dispatch import Data


def run(_: Changes, settings: Settings, env_vars: Data) -> None:
    layout = Layout(settings)
    node = layout.read("node.json")
    if node and service.is_active(layout) and layout.launcher_state().get("state") == "running":
        # Whether an autoscaler can be had is not known yet, so the head is taken to keep what it has.
        scales = settings["autoscaler"]
        scales = "--no-monitor" in node["arguments"] if scales is None else scales
        has = probe.environment(layout, settings)
        probe.foresee(layout, {**settings, "autoscaler": scales}, node["address"], env_vars, has)
