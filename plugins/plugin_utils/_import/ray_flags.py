"""The flags of a `ray start` command, as our variables."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import Any

from ...module_utils._core import values
from ...module_utils._core.values import InputError
from .draft import checked
from .report import Item

_SIZES = ("num-cpus", "num-gpus", "memory", "object-store-memory")
_PORTS = {"port": "ray_port", "dashboard-port": "ray_dashboard_port", "ray-client-server-port": "ray_client_port"}
_SWITCHES = ("no-redirect-output", "enable-object-reconstruction", "ray-debugger-external", "enable-resource-isolation")
_PASSED_ON = (
    *("node-name", "plasma-directory", "object-spilling-directory", "system-config", "tracing-startup-hook"),
    *("include-log-monitor", "system-reserved-cpu", "system-reserved-memory", "cgroup-path", "proxy-server-url"),
)
_FIXED_PORTS = (
    *("object-manager-port", "node-manager-port", "dashboard-agent-listen-port", "dashboard-agent-grpc-port"),
    *("runtime-env-agent-port", "metrics-export-port"),
)
_NEEDLESS = {
    **dict.fromkeys(_FIXED_PORTS, "a node's ports follow from ray_port"),
    **dict.fromkeys(("autoscaling-config", "no-monitor"), "rayfleet sets up the autoscaler"),
    **dict.fromkeys(("block", "log-style", "log-color", "v", "verbose"), "Ray runs under a unit"),
    "include-dashboard": "the dashboard always runs, on loopback",
    "disable-usage-stats": "usage statistics are always off",
    "redis-port": "Ray has removed it. The head's port is ray_port",
    "redis-address": "Ray has removed it. Workers are told where the head is",
}
_MISSED = {
    "node-ip-address": "set ray_network to an interface or CIDR",
    "temp-dir": "rayfleet chooses the folder. To move large files, set object-spilling-directory in ray_start_params",
    "worker-port-list": "give a range in ray_worker_ports",
    "labels-file": "put the labels in ray_labels",
    **dict.fromkeys(("redis-password", "redis-username", "redis-shard-ports"), "the cluster has a token in its place"),
}


def _flags(words: Sequence[str]) -> Iterator[tuple[str, str]]:
    for index, word in enumerate(words):
        if word.startswith("-"):
            flag, equals, value = word.lstrip("-").partition("=")
            following = words[index + 1] if index + 1 < len(words) else ""
            yield flag, value if equals or following.startswith("-") else following


def _map(path: str, text: str) -> dict[str, Any]:
    try:
        found = json.loads(text) if text.lstrip()[:1] == "{" else dict(pair.split("=") for pair in text.split(","))
    except (ValueError, RecursionError):
        raise values.refuse(path, text, """Give a JSON map in single quotes, such as '{"name": 1}'""") from None
    return dict(found)


def read(words: Sequence[str], item: Item, is_head: bool, own: dict[str, Any], cluster: dict[str, Any]) -> None:
    item.changed("`ray start` is run by rayfleet")
    given = dict(_flags(words))
    for flag, value in given.items():
        path = f"--{flag} in {item.path}"
        if flag in ("head", "address"):
            item.changed(f"--{flag} follows from the node's group")
        elif flag in _NEEDLESS:
            item.dropped(f"--{flag}: {_NEEDLESS[flag]}")
        elif flag in _MISSED:
            item.dropped(f"--{flag}: {_MISSED[flag]}", warn=True)
        elif flag == "dashboard-host":
            item.dropped("--dashboard-host: it stays on loopback, and `connect` opens a tunnel. See ray_dashboard_host")
        elif "$" in value:
            item.dropped(f"--{flag}: the shell worked out its value. Write it out in the converted file", warn=True)
        elif flag in _SIZES or (flag in _PORTS and is_head):
            name = _PORTS.get(flag, "ray_" + flag.replace("-", "_"))
            (cluster if flag in _PORTS else own)[name] = checked(name, path, value)
            item.kept(f"--{flag} is {name}: {value}")
        elif flag in _PORTS:
            item.dropped(f"--{flag}: only the head has that port")
        elif flag in ("resources", "labels"):
            own.setdefault(f"ray_{flag}", {}).update(checked(f"ray_{flag}", path, _map(path, value)))
            item.kept(f"--{flag} is ray_{flag}: {json.dumps(own[f'ray_{flag}'])}")
        elif flag in ("min-worker-port", "max-worker-port"):
            ports = f"{given.get('min-worker-port', 10002)}-{given.get('max-worker-port', 19999)}"
            try:
                checked("ray_worker_ports", path, ports)
            except InputError:
                item.dropped(f"--{flag}: give a range between 1024 and 65535 in ray_worker_ports", warn=True)
            else:
                own["ray_worker_ports"] = ports
                item.kept(f"--{flag} is ray_worker_ports: {ports}")
        elif flag in _SWITCHES or flag in _PASSED_ON:
            own.setdefault("ray_start_params", {})[flag] = True if flag in _SWITCHES else value
            item.kept(f"--{flag} is in ray_start_params")
        else:
            item.dropped(f"--{flag[:40]!s}: today's Ray has no such flag", warn=True)
