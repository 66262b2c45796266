"""What the running head has for Prometheus and Grafana."""

from __future__ import annotations

import contextlib
import json
import time
from pathlib import Path
from typing import Any

from .._core.settings import MonitoringSettings
from .._ray.dashboard import Dashboard
from .._system.layout import Layout
from .._system.system import HostError

DISCOVERY = "/api/prometheus/sd"
_WAIT_SECONDS = 30


def _dashboards(folder: Path) -> dict[str, str]:
    """Empty while Ray is still writing them. Ray's account owns the folder, so root returns only valid dashboards."""
    with contextlib.suppress(OSError, ValueError):
        found = {path.name: path.read_text("utf-8") for path in folder.glob("*.json") if not path.is_symlink()}
        return {name: text for name, text in found.items() if "panels" in json.loads(text)}
    return {}


def look(settings: MonitoringSettings, content: bool) -> dict[str, Any]:
    dashboard = Dashboard(Layout(settings))
    node = dashboard.node
    dashboard.request("GET", DISCOVERY)
    root = node.variables.get("RAY_METRICS_OUTPUT_ROOT", f"{node.settings['temp']}/session_latest/metrics")
    folder = Path(node.variables.get("RAY_METRICS_GRAFANA_DASHBOARD_OUTPUT_DIR", f"{root}/grafana/dashboards"))
    deadline = time.monotonic() + _WAIT_SECONDS
    while not (dashboards := _dashboards(folder)) and "grafana" in settings["monitoring_servers"]:
        if time.monotonic() > deadline:
            raise HostError(f"Ray has written no dashboards to {folder}. See dashboard_MetricsHead.log in its logs.")
        time.sleep(0.5)
    listens = node.settings["dashboard_host"]
    return {
        "dashboard_host": node.settings["address"] if listens == "0.0.0.0" else listens,
        "dashboard_port": node.settings["ports"]["dashboard"],
        **({"token": node.token, "dashboards": dashboards} if content else {}),
    }
