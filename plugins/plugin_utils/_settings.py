"""The one definition of the `ray_*` variables. The roles' defaults and specs, and the reference, are made from it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..module_utils._core import ports, values, versions
from ..module_utils._core.values import InputError, refuse
from . import _checks as checks


@dataclass(frozen=True)
class Setting:
    name: str
    parse: Callable[[str, Any], Any]
    description: str
    default: Any = None
    type: str = "str"
    # A secret goes from the role straight to a no_log option, and so is in no task's result.
    secret: bool = False


COMMON = (
    Setting("ray_cluster_name", values.name, "Names the unit, the account and the folders.", "ray"),
    Setting("ray_head_group", values.text, "The inventory group that holds the head.", "ray_head"),
    Setting(
        "ray_head_address",
        checks.host_and_port,
        "An existing head to join, as HOST or HOST:PORT. Every host becomes a worker.",
    ),
    Setting(
        "ray_service",
        partial(values.choice, choices=("systemd", "detached")),
        "`systemd` needs root and survives reboots; `detached` runs as the login user. "
        "By default a cluster of the controller alone is detached, and any other uses systemd.",
    ),
    Setting("ray_state_dir", values.text, "The controller's cache, by default `~/.rayfleet/NAME`.", type="path"),
    Setting(
        "ray_min_workers",
        values.count,
        "Succeed with this many workers, and name the missing. By default all.",
        type="int",
    ),
    Setting(
        "ray_env_path",
        values.text,
        "An existing environment. It gets what it lacks, and keeps what it has.",
        type="path",
    ),
    Setting(
        "ray_env_vars",
        values.variables,
        "Variables for Ray, its tasks and the setup commands. Never shown.",
        {},
        "dict",
        True,
    ),
    Setting(
        "ray_other_variables",
        values.texts,
        "Variables of yours that start with `ray_`; any other is an error.",
        [],
        "list",
    ),
)
ENV = (
    Setting(
        "ray_version", checks.ray_version, f"By default {versions.RAY} for a new cluster, which then keeps its version."
    ),
    Setting(
        "ray_python_version",
        checks.python_version,
        "A Python to install from conda-forge, such as `'3.12'`. "
        "By default the hosts' own, if they agree and Ray runs on it.",
    ),
    Setting("ray_pip_packages", checks.packages, "Requirements to install beside `ray[default]`.", [], "list"),
    Setting(
        "ray_pip_index_url",
        checks.url,
        "The package index. By default, that of uv's or pip's settings on the host.",
        secret=True,
    ),
    Setting(
        "ray_wheel_dir",
        values.text,
        "A folder of wheels, on the hosts or the controller, to use in place of an index.",
        type="path",
    ),
    Setting("ray_conda_channel", checks.url, "A mirror of conda-forge.", secret=True),
    Setting(
        "ray_setup_commands",
        values.texts,
        "Bash commands, run after the install and again when they change.",
        [],
        "list",
    ),
)
NODE = (
    Setting(
        "ray_user", checks.user, "An existing account to run Ray. By default the system account `ray-NAME` is made."
    ),
    Setting(
        "ray_pool",
        checks.label,
        "The node's pool in `status` and in its label `rayfleet/pool`: by default `head` or `workers`.",
    ),
    Setting("ray_num_cpus", values.count, "CPUs to offer. By default Ray detects them.", type="int"),
    Setting("ray_num_gpus", values.count, "GPUs to offer. By default Ray detects them.", type="int"),
    Setting("ray_memory", partial(values.size, low=2**20), "Memory to offer, in bytes or as `4GiB`.", type="raw"),
    Setting(
        "ray_object_store_memory",
        partial(values.size, low=75 * 2**20),
        "The object store, in bytes or as `4GiB`.",
        type="raw",
    ),
    Setting("ray_resources", checks.resources, "Custom resources, each a whole number.", {}, "dict"),
    Setting("ray_labels", checks.labels, "Labels for Ray's label selectors.", {}, "dict"),
    Setting(
        "ray_start_params", checks.start_params, "More flags for `ray start`. `true` gives a bare flag.", {}, "dict"
    ),
    Setting(
        "ray_network",
        checks.network,
        "The interface or CIDR for Ray's traffic, or `loopback`. By default the address that SSH uses, "
        "if the host has it, else that of the default route.",
    ),
    Setting(
        "ray_port", checks.port, "The head's GCS port, and the first of each node's nine fixed ports.", 6379, "int"
    ),
    Setting("ray_worker_ports", checks.port_range, "Ports for worker processes and drivers, one each.", "17000-18999"),
    Setting("ray_client_port", checks.port, "The head's port for Ray Client.", 10001, "int"),
    Setting("ray_dashboard_host", checks.host, "Where the dashboard and the Jobs API listen.", "127.0.0.1"),
    Setting("ray_dashboard_port", checks.port, "The port of the dashboard and the Jobs API.", 8265, "int"),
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
    ),
    Setting(
        "ray_auth_token", checks.token, "A token of your own. By default one is made for each cluster.", secret=True
    ),
    Setting(
        "ray_batch_size",
        checks.batch,
        "Workers to start at once, or a share. By default all when new, 25% when restarting.",
        type="raw",
    ),
    Setting(
        "ray_start_timeout", partial(values.count, low=1), "Seconds that Ray may take to start on a node.", 180, "int"
    ),
    Setting(
        "ray_join_timeout",
        partial(values.count, low=1),
        "Seconds that a cloud's VM may take to boot, install and join.",
        1200,
        "int",
    ),
    Setting(
        "ray_drain_seconds",
        values.count,
        "Seconds that running tasks get when a node is stopped or restarted.",
        30,
        "int",
    ),
    Setting(
        "ray_log_size",
        partial(values.size, low=2**20),
        "The oldest closed logs are removed above this size.",
        "2GiB",
        "raw",
    ),
)
SUBMIT = (
    Setting("ray_entrypoint", values.text, "The job's command line.", secret=True),
    Setting(
        "ray_working_dir",
        values.text,
        "A folder on the controller, sent along as the job's working directory.",
        type="path",
    ),
    Setting(
        "ray_runtime_env", checks.runtime_env, "The job's runtime environment, as Ray defines it.", {}, "dict", True
    ),
)
CLOUD = (
    Setting(
        "ray_allow_replace",
        values.flag,
        "The go-ahead for a change that replaces VMs, and so ends their work.",
        False,
        "bool",
    ),
)
SETTINGS = {setting.name: setting for setting in (*COMMON, *ENV, *NODE, *CLOUD, *SUBMIT)}


def refuse_unknown(names: Iterable[str], allowed: Iterable[str]) -> None:
    for name in sorted(set(names) - set(SETTINGS) - set(allowed)):
        if name.startswith("ray_"):
            near = values.nearest(name[4:], (known[4:] for known in SETTINGS))
            guess = f"Did you mean ray_{near}? " if near else ""
            raise InputError(
                f"{name} is not a setting of rayfleet. {guess}If it is your own, list it in ray_other_variables."
            )


def _refuse_overlap(settings: Mapping[str, Any]) -> None:
    taken: dict[int, str] = {}
    first, last = settings["worker_ports"]
    # On a worker Ray counts its own defaults for the head's ports, though it opens neither.
    for name, port in {**ports.named(settings), "default dashboard": 8265, "default client": 10001}.items():
        if first <= port <= last:
            raise refuse("ray_worker_ports", f"{first}-{last}", f"Choose a range without {port}, Ray's {name} port")
        if port in taken and not (name.startswith("default") and taken[port] in ("dashboard", "client")):
            raise InputError(
                f"Port {port} would be Ray's {taken[port]} port and its {name} port. "
                "Change ray_port, ray_dashboard_port or ray_client_port."
            )
        taken[port] = name


def parse(given: Mapping[str, Any]) -> dict[str, Any]:
    """Check every variable, and return the typed values of all but the secret ones, named without `ray_`."""
    settings: dict[str, Any] = {}
    for name, setting in SETTINGS.items():
        value = given.get(name)
        if value is None or value == "":
            value = setting.default
        typed = None if value is None else setting.parse(name, value)
        if not setting.secret:
            settings[name.removeprefix("ray_")] = typed
    refuse_unknown(given, settings.pop("other_variables"))
    _refuse_overlap(settings)
    return settings
