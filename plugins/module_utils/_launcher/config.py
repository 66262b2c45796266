"""The files that describe one node, and the state that its launcher reports."""

from __future__ import annotations

import json
import os
import stat
import zlib
from collections.abc import Mapping
from typing import Any, TypedDict

from . import collectives, proxies

# An empty file in the data folder. What is written in the home after it is the work of the cluster's users.
FIRST_START = "first-start"
FORMAT = 1
MARKER = "RAYFLEET_NODE"
# Names the file that exists while the host is about to go.
NOTICE = "RAYFLEET_EVICTION_NOTICE"
# Without these pings, the tasks of a host that goes silent hang for minutes.
KEEPALIVE = "RAY_grpc_client_keepalive_time_ms"
# These apply to a node that has KEEPALIVE set. TCP's backoff turns an outage of 45 s into 55 s of silence, so the head
# declares a node dead after 59 s. Clients disconnect just after that: if they did so sooner, they would ask the node
# for the reason and wait as long again. A server starts its own pings later still, since its answers would queue behind
# a lost ping.
TIMEOUTS = {
    KEEPALIVE: "6000",
    "RAY_grpc_client_keepalive_timeout_ms": "62000",
    "RAY_grpc_keepalive_time_ms": "60000",
    "RAY_grpc_keepalive_timeout_ms": "62000",
    "RAY_health_check_period_ms": "1500",
    "RAY_health_check_timeout_ms": "13500",
    "RAY_health_check_failure_threshold": "4",
}
# Ray's own limits end a head whose dashboard is merely slow to start.
DASHBOARD_LIMITS = {
    "RAY_DASHBOARD_STARTUP_TIMEOUT_S": "300",
    "RAY_DASHBOARD_SUBPROCESS_MODULE_WAIT_READY_TIMEOUT": "300",
}
# In the node's folder: the package source of jobs, and the commands that they get.
PIP_CONFIG, UV_CONFIG, PROGRAMS = "pip.conf", "uv/uv.toml", "bin"
# Also there: the `variables` of the proxy that the host installs through. A change waits for the next start.
PROXY = "proxy.json"
# Also there, on a head: what serving.py keeps deployed.
SERVE = "serve.json"
# Variables that would win over those two files.
_PIP_SOURCES = ("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS", "PIP_NO_INDEX")
_UV_SOURCES = ("UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS", "UV_CONFIG_FILE")


class Mount(TypedDict):
    """`source` names what is mounted, for messages, and `unit` is the service that mounts it."""

    path: str
    source: str
    unit: str


class NodeFile(TypedDict, total=False):
    """The content of node.json. Any change to it restarts the node, so an unused feature adds no key."""

    role: str
    address: str
    # The head's address and GCS port.
    head: list[Any]
    # The command line and variables of `ray start`.
    arguments: list[str]
    environment: dict[str, str]
    ports: dict[str, int]
    worker_ports: list[int]
    dashboard_host: str | None
    python: str
    user: str | None
    # The paths of the data folder, the launcher's state, Ray's temp dir and, without root, the public claim.
    data: str
    state: str
    temp: str
    claim: str
    drain_seconds: int
    log_size: int
    # What prepare.py does before each start.
    gpus: dict[str, Any]
    pre_start: list[str]
    mounts: list[Mount]
    # The shared folder, into which ~/ray_results leads.
    shared: str
    # The unit sets up the disks that were made with the VM.
    disks: bool
    # Fingerprints of the unit and the container, so that a change to those restarts the node too.
    unit: str
    container: str


def read_json(path: str) -> dict[str, Any]:
    """The file's content, or nothing if it is absent or torn.

    Root reads some that Ray's account writes, and must not wait for ever on a pipe or a device in their place.
    """
    try:
        with open(path, encoding="utf-8", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            content = json.load(file) if stat.S_ISREG(os.fstat(file.fileno()).st_mode) else None
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return {}
    return content if isinstance(content, dict) else {}


def write_json(path: str, content: Mapping[str, Any]) -> None:
    """Replace the file in one step."""
    with open(path + ".new", "w", encoding="utf-8") as file:
        json.dump({"format": FORMAT, **content}, file)
    os.replace(path + ".new", path)


def digest(*contents: bytes) -> str:
    """A checksum of a node's files. hashlib is avoided, since it would add 4 MB to the resident launcher."""
    return "".join(f"{zlib.crc32(content):08x}" for content in contents)


def _names_an_index(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            return b"url" in file.read()
    except OSError:
        return False


class Node:
    """node.json, variables.json and the token, as they were when read."""

    def __init__(self, folder: str) -> None:
        contents = []
        for name in ("node.json", "variables.json", "token"):
            with open(os.path.join(folder, name), "rb") as file:
                contents.append(file.read())
        self.folder = folder
        self.digest = digest(*contents)
        self.settings: NodeFile = json.loads(contents[0])
        self.variables: dict[str, str] = json.loads(contents[1])["variables"]
        self.token = contents[2].decode().strip()

    def _use_package_source(self, env: dict[str, str]) -> None:
        """pip and uv read the files at each call, and pass over one that is absent."""
        pip, uv = os.path.join(self.folder, PIP_CONFIG), os.path.join(self.folder, UV_CONFIG)
        if os.path.exists(pip):
            for name in ("PIP_CONFIG_FILE", *_PIP_SOURCES, *_UV_SOURCES):
                env.pop(name, None)
            env.setdefault("UV_SYSTEM_CERTS", "1")
            # The account's own indexes would come before ours. This variable also hides a project's settings.
            if _names_an_index(os.path.expanduser("~/.config/uv/uv.toml")):
                env["UV_CONFIG_FILE"] = uv
        env.setdefault("PIP_CONFIG_FILE", pip)
        env["XDG_CONFIG_DIRS"] = self.folder + os.pathsep + (env.get("XDG_CONFIG_DIRS") or "/etc/xdg")

    def _members(self) -> list[str]:
        """The addresses and networks of the cluster, as far as this node knows them."""
        own = self.settings["address"]
        known = [
            read_json(os.path.join(self.folder, name)).get("members", {}) for name in ("members.json", "network.json")
        ]
        listed = [address for members in known for address in members.values()]
        return [own, self.settings["head"][0], os.uname().nodename, *listed, *proxies.subnet(own)]

    def environment(self) -> dict[str, str]:
        """What Ray's processes run with. Ray's settings in the caller's shell may be for another cluster."""
        env = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
        env = {**read_json(os.path.join(self.folder, PROXY)).get("variables", {}), **env}
        self._use_package_source(env)
        # Ray then drops its copy of a job's code as soon as nothing uses it.
        env["RAY_RUNTIME_ENV_WORKING_DIR_CACHE_SIZE_GB"] = "0"
        env.update(self.settings["environment"])
        env.update(TIMEOUTS if KEEPALIVE in env else {})
        env.update(self.variables)
        env.update(proxies.bypass(env, self._members()))
        env.update(collectives.defaults(env, self.settings["address"]))
        folders = (
            os.path.dirname(self.settings["python"]),
            env.get("PATH", os.defpath),
            os.path.join(self.folder, PROGRAMS),
        )
        env["PATH"] = os.pathsep.join(folders)
        # Without SPT_NOENV, a process that sets its title writes over its variables, and so over the marker.
        env.update({MARKER: self.folder, "SPT_NOENV": "1"})
        return env


def report(node: Node, **state: Any) -> None:
    """Write the launcher's state. A failed write is only logged, since a full disk must not end the node."""
    path = node.settings["state"]
    state.update(pid=os.getpid(), digest=node.digest)
    state.update(python=node.settings["python"], ports=list(node.settings["ports"].values()))
    try:
        write_json(path, state)
    except OSError as error:
        print(f"cannot write {path}: {error}", flush=True)


def local_host(listens: object) -> str:
    """Where a host reaches its own server, which listens on this address."""
    return "127.0.0.1" if listens == "0.0.0.0" else str(listens)


def uses_tls(variables: Mapping[str, str]) -> bool:
    return variables.get("RAY_USE_TLS", "0").lower() in ("1", "true")
