"""A node's resources, ports and unit."""

from __future__ import annotations

from functools import partial
from typing import Any

from ....module_utils._core import ports, values
from ....module_utils._core.settings import Settings
from ....module_utils._core.values import InputError, refuse
from .. import checks
from ..definition import BUILDING, COMMANDS, ON_MACHINES, TARGETS, Group, Setting
from .sharing import unless_taken


def _unit_line(setting: str, value: Any) -> str:
    """A value may be a secret, as in Environment, so no error shows it."""
    text = str(value).lower() if isinstance(value, bool) else str(value)
    # systemd joins a line that ends in a backslash with the next.
    if not isinstance(value, (str, int, float)) or not text.isprintable() or text.rstrip().endswith("\\"):
        raise InputError(
            f"{setting} is not one line. Give a text, number or flag, or a list of them, "
            "without control characters or a backslash at the end."
        )
    return text


def _unit_overrides(setting: str, value: Any) -> dict[str, dict[str, list[str]]]:
    found: dict[str, dict[str, list[str]]] = {}
    for section, keys in values.mapping(setting, value).items():
        values.choice(f"A key of {setting}", section, ("Unit", "Service"))
        path = f"{setting}.{section}"
        for key, given in values.mapping(path, {} if keys is None else keys).items():
            checks.matching(f"A key of {path}", key, r"[A-Z][A-Za-z0-9-]*", "Give a directive, such as LimitNOFILE")
            items = given if isinstance(given, (list, tuple)) else [given]
            if given is not None and items:
                found.setdefault(section, {})[key] = [_unit_line(f"{path}.{key}", item) for item in items]
    return found


SETTINGS = (
    Setting(
        "ray_user",
        checks.user,
        "An existing account to run Ray. By default the system account `ray-NAME` is made.",
        commands=COMMANDS,
    ),
    Setting(
        "ray_pool",
        checks.label,
        "The node's pool in `status` and in its label `rayfleet/pool`: by default `head` or `workers`.",
    ),
    Setting("ray_num_cpus", values.count, "CPUs to offer. By default Ray detects them.", type="int", targets=TARGETS),
    Setting("ray_num_gpus", values.count, "GPUs to offer. By default Ray detects them.", type="int", targets=TARGETS),
    Setting(
        "ray_memory",
        partial(values.size, low=2**20),
        "Memory to offer, in bytes or as `4GiB`.",
        type="raw",
        targets=TARGETS,
    ),
    Setting(
        "ray_object_store_memory",
        partial(values.size, low=75 * 2**20),
        "The object store, in bytes or as `4GiB`.",
        type="raw",
        targets=TARGETS,
    ),
    Setting("ray_resources", checks.resources, "Custom resources, each a whole number.", {}, "dict", targets=TARGETS),
    Setting("ray_labels", checks.labels, "Labels for Ray's label selectors.", {}, "dict", targets=TARGETS),
    Setting(
        "ray_start_params",
        checks.start_params,
        "More flags for `ray start`. `true` gives a bare flag.",
        {},
        "dict",
        targets=TARGETS,
    ),
    Setting(
        "ray_network",
        checks.network,
        "The interface or CIDR for Ray's traffic, or `loopback`. By default the address that SSH uses, "
        "if the host has it, else that of the default route.",
        targets=(*ON_MACHINES, "slurm"),
    ),
    Setting(
        "ray_port",
        checks.port,
        f"The head's GCS port, and the first of each node's ten fixed ports. {unless_taken(6379)}",
        type="int",
    ),
    Setting(
        "ray_worker_ports",
        checks.port_range,
        f"Ports for worker processes and drivers, one each. {unless_taken('17000-18999')}",
    ),
    Setting("ray_client_port", checks.port, f"The head's port for Ray Client. {unless_taken(10001)}", type="int"),
    Setting("ray_dashboard_host", checks.host, "Where the dashboard and the Jobs API listen.", "127.0.0.1"),
    Setting(
        "ray_dashboard_port",
        checks.port,
        f"The port of the dashboard and the Jobs API. {unless_taken(8265)}",
        type="int",
    ),
    Setting("ray_firewall", values.flag, "Close Ray's ports to all but the cluster's members.", False, "bool"),
    Setting(
        "ray_allowed_cidrs",
        checks.cidrs,
        "Who else passes `ray_firewall`, ufw and firewalld to Ray's ports.",
        [],
        "list",
    ),
    Setting(
        "ray_auth_mode",
        partial(values.choice, choices=("token", "disabled")),
        "`disabled` is for joining a head that has no token.",
        "token",
        targets=(*ON_MACHINES, "kubernetes"),
    ),
    Setting(
        "ray_auth_token",
        checks.token,
        "A token of your own. By default one is made for each cluster.",
        secret=True,
        targets=TARGETS,
    ),
    Setting(
        "ray_batch_size",
        checks.batch,
        "Workers to start at once, or a share. By default all when new, 25% when restarting.",
        type="raw",
        per_run=True,
    ),
    Setting(
        "ray_force",
        values.flag,
        "The go-ahead for any run to end running work, and for `down` to delete a head whose results it cannot fetch.",
        False,
        "bool",
        per_run=True,
        targets=TARGETS,
        commands=("up", "down"),
    ),
    Setting(
        "ray_redis",
        checks.redis,
        "Keep detached actors and the job list through a head restart: `true` installs a private Redis on the head, "
        "and `redis://HOST:PORT` or `rediss://HOST:PORT` uses yours.",
        False,
        "raw",
    ),
    Setting(
        "ray_start_timeout",
        partial(values.count, low=1),
        "Seconds that Ray may take to start on a node.",
        180,
        "int",
        targets=(*ON_MACHINES, "slurm"),
    ),
    Setting(
        "ray_join_timeout",
        partial(values.count, low=1),
        "Seconds that a cloud's VM may take to boot, install and join.",
        1200,
        "int",
        targets=("cloud", "kubernetes"),
        commands=(*BUILDING, "down"),
    ),
    Setting(
        "ray_drain_seconds",
        values.count,
        "Seconds that running tasks get when a node is stopped or restarted.",
        30,
        "int",
    ),
    Setting(
        "ray_systemd_overrides",
        _unit_overrides,
        "A drop-in for Ray's systemd unit, as `{Service: {Nice: 5}}`. The sections are `Unit` and `Service`. "
        "A list repeats its key, and an empty text resets it.",
        {},
        "dict",
    ),
    Setting(
        "ray_log_size",
        partial(values.size, low=2**20),
        "The oldest closed logs are removed above this size.",
        "2GiB",
        "raw",
        targets=(*ON_MACHINES, "slurm"),
    ),
)


def _refuse_overlap(settings: Settings) -> None:
    taken: dict[int, str] = {}
    first, last = settings["worker_ports"]
    # On a worker Ray counts its own defaults for the head's ports, though it opens neither.
    own = {**ports.named(settings), **({"redis": ports.redis(settings)} if settings["redis"] else {})}
    for name, port in {**own, "default dashboard": 8265, "default client": 10001}.items():
        if first <= port <= last:
            raise refuse("ray_worker_ports", f"{first}-{last}", f"Choose a range without {port}, Ray's {name} port")
        if port in taken and not (name.startswith("default") and taken[port] in ("dashboard", "client")):
            raise InputError(
                f"Port {port} would be Ray's {taken[port]} port and its {name} port. "
                "Change ray_port, ray_dashboard_port or ray_client_port."
            )
        taken[port] = name


GROUP = Group(
    "`ray_node`",
    20,
    SETTINGS,
    "ray_node",
    {
        "main": "Make each host a node of a Ray cluster, and prove that it runs a task",
        "remove": "Take the cluster off each host",
    },
    _refuse_overlap,
    targets=ON_MACHINES,
    record="NodeSettings",
)
