"""From a host's variables to its settings: `read` templates them, `parse` checks them, and `place` completes them."""

from __future__ import annotations

import importlib.metadata
import os
import sys
from collections.abc import Mapping
from typing import Any, cast

from ...module_utils._cloud.spec import HEAD
from ...module_utils._core import ports, providers, versions
from ...module_utils._core.settings import ClusterSettings, EnvSettings, Settings
from ...module_utils._core.values import InputError, listed
from ...module_utils._node.redis import PRIVATE
from . import registry
from .groups import serve, sharing
from .project import fit


def _is_plain(value: Any) -> bool:
    """Whether templating would change nothing. Most settings are so, and each that is templated costs a host 1 ms."""
    if isinstance(value, str):
        return "{" not in value and not value.startswith("#jinja2:")
    return value is None or isinstance(value, (int, float)) or (isinstance(value, (list, dict)) and not value)


def read(variables: Mapping[str, Any], templar: Any) -> dict[str, Any]:
    """A host's `ray_*` variables. Only ours are templated, since the user's own may not be ready yet."""
    given = {"ray_pool": variables.get("rayfleet_pool")}
    if cloud := variables.get("rayfleet_cloud"):
        given.update(ray_state_dir=cloud.get("state_dir"), ray_eviction_watch=True)
        if source := cloud.get("provider"):
            seconds = providers.module(source, "provider").PROVIDER.eviction_seconds
            given.update(ray_eviction_source=source, ray_eviction_notice_seconds=seconds)
            # Only the VMs of the cluster file have a pool. The inventory may hold other hosts too.
            if pool := variables.get("rayfleet_pool"):
                machine = {**cloud["cluster"]["pools"], HEAD: cloud["cluster"]["head"]}.get(pool, {})
                sizes = [disk["size_gb"] for disk in machine.get("data_disks", ())]
                given["cloud_disks"] = {"cloud": source, "sizes": sizes}
                given.update({"s3_region": cloud["cluster"]["region"]} if source == "aws" else {})
    for name in variables:
        if name in registry.SETTINGS:
            value = variables[name] if _is_plain(variables[name]) else templar.resolve_variable_expression(name)
            given[name] = given.get(name) if value is None else value
        elif name.startswith("ray_") and not (isinstance(variables[name], Mapping) and "changed" in variables[name]):
            given[name] = None
    return given


def parse(given: Mapping[str, Any]) -> Settings:
    """Check every variable, and return the typed values of all but the secret ones, named without `ray_`."""
    parsed = [(setting, setting.value_in(given)) for setting in registry.SETTINGS.values()]
    found = {setting.key: value for setting, value in parsed if not setting.secret}
    registry.refuse_unknown(given, found.pop("other_variables"))
    # On a host that other clusters use, the probe chooses other ports for these.
    unset = {name: port for name, port in ports.block(0).items() if found[name] is None}
    settings = cast(Settings, {**found, **unset, "free_ports": list(unset)})
    serve.add_package(settings)
    if "cloud_disks" in given:
        settings["cloud_disks"] = given["cloud_disks"]
    if "s3_region" in given:
        settings["s3_region"] = given["s3_region"]
    fit.settle(settings, given.get("ray_pip_index_url"))
    for group in registry.GROUPS:
        if group.check:
            group.check(settings)
    return settings


def find_head(settings: ClusterSettings, groups: Mapping[str, list[str]], required: bool) -> str | None:
    """The head's name in the inventory; None if the cluster joins an existing one."""
    if settings["head_address"]:
        return None
    group = settings["head_group"]
    heads = list(groups.get(group, []))
    if len(heads) > 1:
        raise InputError(
            f"The group {group} holds {len(heads)} hosts: {listed(heads)}. A cluster has one head; keep one."
        )
    if not heads and required:
        raise InputError(
            f"No head: the group {group} is empty or missing. "
            + ("" if groups["all"] else "The inventory has no hosts at all, or could not be read; check -i. ")
            + "Put one host in that group, name another in ray_head_group, or join a head with ray_head_address."
        )
    return str(heads[0]) if heads else None


def _own_environment(settings: EnvSettings) -> str | None:
    """The controller's own environment, where it already is what the settings ask for."""
    adds = settings["pip_packages"] or settings["pool_pip_packages"] or settings["requirements_file"]
    if adds or settings["python_version"] or sys.prefix == sys.base_prefix:
        return None
    try:
        return sys.prefix if importlib.metadata.version("ray") == (settings["version"] or versions.RAY) else None
    except importlib.metadata.PackageNotFoundError:
        return None


def place(settings: Settings, *, is_head: bool, embedded: bool) -> Settings:
    """Fill in the defaults that depend on the host's place. `embedded`: the cluster is the controller alone."""
    default_dir = f"~/.rayfleet/{settings['cluster_name']}"
    placed: Settings = {
        **cast(Settings, {**settings, **sharing.offers(settings)}),
        "role": "head" if is_head else "worker",
        "pool": settings["pool"] or ("head" if is_head else "workers"),
        "service": settings["service"] or ("detached" if embedded else "systemd"),
        "state_dir": os.path.abspath(os.path.expanduser(settings["state_dir"] or default_dir)),
        "node_dir": f"{default_dir}/node",
    }
    placed["embedded"] = embedded and placed["service"] == "detached"
    if embedded:
        placed["network"] = settings["network"] or "loopback"
    if placed["embedded"]:
        placed["node_dir"] = os.path.join(placed["state_dir"], "node")
        given = settings["env_path"]
        placed["env_path"] = os.path.abspath(os.path.expanduser(given)) if given else _own_environment(settings)
    for name in ("firewall", "eviction_watch", "redis") if placed["service"] != "systemd" else ():
        if settings[name] in (True, PRIVATE):
            raise InputError(f"ray_{name} is true, which needs root. Unset it, or set ray_service to systemd.")
    mounts = {"bucket_mounts": settings["bucket_mounts"], "shared_storage": settings["shared_storage"] and not embedded}
    for name in (name for name, given in mounts.items() if given and placed["service"] != "systemd"):
        raise InputError(f"ray_{name} is set, and a mount needs root. Unset it, or set ray_service to systemd.")
    if settings["systemd_overrides"] and placed["service"] == "detached":
        raise InputError(
            "ray_systemd_overrides is set, but a detached node has no unit. "
            "Unset it, or set ray_service to systemd or user."
        )
    if settings["container_image"] and placed["service"] != "systemd":
        raise InputError("ray_container_image is set, which needs root. Unset it, or set ray_service to systemd.")
    if settings["conda_env"] or settings["conda_packages"] or settings["conda_file"] or settings["container_image"]:
        # `env_path` is set for every environment that exists already. For conda's it holds the name.
        placed["env_path"] = settings["conda_env"]
    if settings["login_env"]:
        if placed["service"] == "systemd" and not settings["user"]:
            raise InputError("ray_login_env is true, and ray_user is unset. Set it to the account whose shell has Ray.")
        placed["env_path"] = "the login shell's"
    return placed
