"""A node's settings as the arguments and variables of `ray start`."""

from __future__ import annotations

import json
from typing import Any

from .._core import ports
from .._core.settings import NodeSettings, Settings
from .._launcher.config import DASHBOARD_LIMITS, KEEPALIVE, NOTICE, TIMEOUTS, NodeFile
from .._system.layout import Layout
from .._system.network import LOOPBACK

POOL_LABEL = "rayfleet/pool"
PORT_FLAGS = {
    "gcs": "port",
    "raylet": "node-manager-port",
    "object_manager": "object-manager-port",
    "agent_grpc": "dashboard-agent-grpc-port",
    "agent_http": "dashboard-agent-listen-port",
    "runtime_env_agent": "runtime-env-agent-port",
    "metrics": "metrics-export-port",
    "dashboard": "dashboard-port",
    "client": "ray-client-server-port",
}


def arguments(settings: Settings, address: str, head: tuple[str, int], temp: str) -> list[str]:
    flags: dict[str, Any] = {"block": True, "node-ip-address": address, "temp-dir": temp, "log-color": "false"}
    if settings["role"] == "head":
        # Without the explicit flag, a dashboard that fails would not fail the start.
        flags.update({"head": True, "include-dashboard": "true", "dashboard-host": settings["dashboard_host"]})
        # Ours runs in a unit of its own, where its failure cannot end the head.
        flags["no-monitor"] = bool(settings["autoscaler"])
    else:
        flags["address"] = f"{head[0]}:{head[1]}"
    named = ports.named(settings, settings["role"])
    flags.update({flag: named[name] for name, flag in PORT_FLAGS.items() if name in named})
    flags["min-worker-port"], flags["max-worker-port"] = settings["worker_ports"]
    for name in ("num_cpus", "num_gpus", "memory", "object_store_memory"):
        flags[name.replace("_", "-")] = settings[name]
    flags["resources"] = json.dumps(settings["resources"], sort_keys=True) if settings["resources"] else None
    labels = {POOL_LABEL: settings["pool"], **settings["labels"]}
    flags["labels"] = ",".join(f"{key}={value}" for key, value in sorted(labels.items()))
    flags.update(sorted(settings["start_params"].items()))
    given = {flag: value for flag, value in flags.items() if value is not None and value is not False}
    return ["start", *(f"--{flag}" if value is True else f"--{flag}={value}" for flag, value in given.items())]


def environment(settings: NodeSettings, address: str, token_path: str) -> dict[str, str]:
    named = ports.named(settings)
    env = {
        "RAY_AUTH_MODE": settings["auth_mode"],
        "RAY_USAGE_STATS_ENABLED": "0",
        # Even with statistics off, a head reports once that they are off. This URL fails before any socket opens.
        "RAY_USAGE_STATS_REPORT_URL": "disabled",
        "RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S": str(settings["drain_seconds"]),
        "RAY_ROTATION_MAX_BYTES": str(max(settings["log_size"] // 32, 2**20)),
        "RAY_ROTATION_BACKUP_COUNT": "2",
        # ray_start_timeout bounds a run's wait.
        **DASHBOARD_LIMITS,
        "AUTOSCALER_METRIC_PORT": str(named["autoscaler_metrics"]),
        "DASHBOARD_METRIC_PORT": str(named["dashboard_metrics"]),
    }
    if settings["storage_path"]:
        env["RAYFLEET_STORAGE_PATH"] = settings["storage_path"]
    if settings["auth_mode"] == "token":
        env["RAY_AUTH_TOKEN_PATH"] = token_path
    if address == LOOPBACK:
        # Otherwise Ray swaps 127.0.0.1 for the host's own address and listens everywhere.
        env["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    elif not settings["head_address"]:
        # A head that somebody else set up would hang up on a node that pings so often.
        env[KEEPALIVE] = TIMEOUTS[KEEPALIVE]
    return env


def describe(settings: Settings, layout: Layout, address: str, head: tuple[str, int]) -> NodeFile:
    """The part of node.json that follows from the settings. Any change to it restarts the node."""
    temp = str(layout.data / "tmp")
    storage = dict.fromkeys(("RAYFLEET_SHARED_STORAGE", "RAYFLEET_STORAGE_PATH"), str(layout.shared))
    storage = storage if settings["shared_storage"] else {}
    notice = {NOTICE: str(layout.notice)} if layout.systemd else {}
    return {
        "role": settings["role"],
        "address": address,
        "head": list(head),
        "arguments": arguments(settings, address, head, temp),
        "environment": {**storage, **environment(settings, address, str(layout.token)), **notice},
        "ports": ports.named(settings, settings["role"]),
        "worker_ports": settings["worker_ports"],
        "dashboard_host": settings["dashboard_host"] if settings["role"] == "head" else None,
        "data": str(layout.data),
        "state": str(layout.state),
        "temp": temp,
        "drain_seconds": settings["drain_seconds"],
        "log_size": settings["log_size"],
    }
