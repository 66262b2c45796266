"""The records that hosts store or send to the controller. node.json is described in _launcher/config.py.

A record that is not `total` may lack keys, and is empty where its file does not exist.
"""

from __future__ import annotations

from typing import Any, TypedDict

from .._core.settings import PortSettings
from .._launcher.config import NodeFile


class HostKind(TypedDict):
    """What decides which packages a host needs. `platform` is such as Linux-x86_64."""

    platform: str
    python: str
    glibc: str


class NodeKind(HostKind, total=False):
    # Its ray_pool_pip_packages, in order.
    packages: list[str]


class PlatformPins(TypedDict, total=False):
    # The text of a requirements file.
    pip: str
    # The same for the nodes that add packages, by the fingerprint of their ray_pool_pip_packages.
    pools: dict[str, str]
    # Paths in the conda channel, each with its checksum.
    conda: list[str]
    # On each line, the file name and the SHA-256 of a wheel for those pins, on a host with this version of glibc.
    wheels: str
    glibc: str


class Lock(TypedDict, total=False):
    """A cluster's exact Python and packages. `id` is the fingerprint of the rest, as it was first resolved."""

    id: str
    # The settings that it was resolved from.
    inputs: dict[str, Any]
    python: str
    ray: str
    # Where Python comes from: `system`, `conda` or `container`.
    source: str
    platforms: dict[str, PlatformPins]
    # By name, each container image's id, source, versions and added pins.
    images: dict[str, dict[str, Any]]


class ExistingEnv(TypedDict):
    """What the user's own environment has. It is `complete` if no package needs to be added."""

    python: str
    ray: str | None
    complete: bool


class Expiry(TypedDict):
    """The value of ray_max_hours, and the time at which it ends the cluster."""

    hours: float
    time: int


class Claim(TypedDict, total=False):
    """What one cluster holds on a shared host. Its `folder` and `uid` identify it."""

    name: str
    folder: str
    service: str
    role: str
    # ray_owner, and the user who logged in to make the cluster.
    owner: str
    login: str
    # The fingerprint of what was requested, which shows whether the choice below still fits the settings.
    asked: str
    # The number of its block of ports, and the ports as [first, last].
    block: int
    spans: list[list[int]]
    # Its GPUs and all of the host's, by PCI address.
    gpus: list[str]
    cards: list[str]
    # Its limits, with 0 for none. `store` is the size of the object store.
    cpus: float
    memory: float
    store: float
    priority: float | None
    # The paths of its file mounts and clones.
    places: list[str]
    hours: float
    expires: float
    # For a reservation, when it lapses, and the run's process if that is on this host.
    until: float
    pid: int | None
    # The owner and time of the file that it was read from.
    uid: int
    written: float


class Cluster(TypedDict, total=False):
    """What every node is told of its cluster."""

    # The head's address and GCS port.
    head: list[Any]
    # Further ports of the head that a worker checks before it starts.
    head_ports: list[int]
    # By name, each member's address, or on a cloud the network's CIDR.
    members: dict[str, str]
    expiry: Expiry | None


class Runtime(TypedDict):
    """What the user's own tasks need in order to use a node's Ray."""

    python: str | None
    user: str
    token_file: str | None


class Probe(TypedDict, total=False):
    """What the probe reports. A host outside the run reports only the first group."""

    host: HostKind
    # A few keys of node.json, if the host has a node.
    node: NodeFile | None
    runtime: Runtime
    # Whether the launcher runs, and whether Ray does.
    active: bool
    running: bool
    # The token's fingerprint.
    token: str | None
    members: dict[str, str]
    # Whether the host has firewall rules that name the members.
    filters: bool
    ends_after_run: bool
    expiry: Expiry | None
    # The host's lock for these settings, and the id of the lock that is installed.
    lock: Lock | None
    installed: str | None

    # The expiry that the cluster will have after this run.
    deadline: Expiry | None
    setup_pending: bool
    driver_pending: bool
    code: dict[str, Any] | None
    # Whether ray_wheel_dir is on the host, and whether the host has a copy of the controller's.
    has_wheels: bool
    has_wheel_copy: bool
    # Whether it can pass wheels on, which it does unencrypted, and only through a firewall that is open to the members.
    may_serve: bool
    given_env: ExistingEnv
    warnings: list[str]

    # These are for a run that writes the node. It is `settled` if the run would change nothing.
    address: str
    ports: PortSettings
    reserved: bool
    settled: bool
    restarts: bool
