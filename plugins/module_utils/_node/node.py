"""Writes all the files that a node needs in order to start."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .._core.settings import NodeSettings, Settings
from .._core.versions import fingerprint
from .._env import activation, job_packages
from .._env.env import python_of
from .._launcher import (
    collectives,
    config,
    cuda,
    driver,
    fetch_uv,
    gcs,
    gpu_tasks,
    gpus,
    logs,
    main,
    masks,
    prepare,
    processes,
    proxies,
    ray_start,
    serving,
    side_processes,
    storage,
    trees,
    watch,
)
from .._launcher.config import NodeFile
from .._ray import command, serve
from .._sharing import claims, expiry, limits
from .._storage import node_storage
from .._system import account, bytecode, firewall, gpu, programs, proxy, rootless, units
from .._system.changes import Changes, to_json
from .._system.layout import SIGNATURE, Layout, is_plain
from .._system.records import Cluster, Runtime
from .._system.system import HostError, login, run, which
from . import container, eviction, gpu_upgrades, object_folders, redis, service, unit

NEEDRESTART = Path("/etc/needrestart/conf.d")


def _install_launcher(layout: Layout, changes: Changes) -> None:
    """New code is used from the next start on, and is no reason to restart a node."""
    for_host_python = (main, collectives, config, gcs, gpus, logs, prepare, processes, proxies, storage, trees, watch)
    for_ray_python = (cuda, driver, fetch_uv, gpu_tasks, ray_start, side_processes)
    programs.install(layout.launcher, (*for_host_python, masks, serving, *for_ray_python), changes, "node")
    changes.write(layout.launcher / "node" / "ray_bootstrap_config.yaml", "{}\n", show=False)


def _plain_path(layout: Layout, python: str, changes: Changes) -> str:
    """A path to the interpreter that needs no quotes: its own, or else one through a link."""
    if is_plain(python):
        return python
    link = layout.links / fingerprint(python)[:8]
    if not link.is_symlink() and changes.note(f"link {link} to the environment"):
        changes.folder(layout.links)
        link.symlink_to(Path(python).parent.parent)
    return str(link / "bin" / "python")


def _check_before_restart(layout: Layout, node: NodeFile, settings: NodeSettings) -> None:
    """Check that Ray's account can run the environment, and that Ray accepts ray_start_params, before a restart."""
    before = layout.node()
    is_new = (before.get("python"), before.get("user")) != (node["python"], node["user"])
    if node["user"] and settings["env_path"] and is_new:
        failure = f"The account {node['user']} cannot run {node['python']}. Set ray_user to the environment's owner"
        run([node["python"], "-IS", "-c", ""], failure, user=node["user"])
    if settings["start_params"] and before.get("arguments") != node["arguments"]:
        run(
            [node["python"], layout.launcher / "node" / "ray_start.py", "--check", *node["arguments"]],
            f"ray_start_params is {settings['start_params']!r}, and `ray start` refuses it",
            user=node["user"],
        )


def _exclude_from_needrestart(layout: Layout, changes: Changes) -> None:
    """After any unattended upgrade of a library, needrestart would end Ray's jobs, Redis and JupyterLab's kernels."""
    if which("apt-get"):
        names = f"^ray-{layout.name}\\.service$|^rayfleet-{layout.name}-"
        rule = f"{SIGNATURE}\n$nrconf{{override_rc}}{{qr({names})}} = 0;\n"
        changes.write(NEEDRESTART / f"rayfleet-{layout.name}.conf", rule)


def _relabel(layout: Layout) -> None:
    """Give our files the SELinux labels that the policy has for their paths."""
    if Path("/sys/fs/selinux/enforce").exists() and which("restorecon"):
        run(
            ["restorecon", "-R", layout.config, layout.software, units.UNITS / layout.unit], "Cannot set SELinux labels"
        )


def _install_side_units(layout: Layout, settings: Settings, user: str, owner: int | None, changes: Changes) -> None:
    if settings["eviction_watch"]:
        eviction.install(settings, changes)
    elif settings["eviction_watch"] is False:
        eviction.remove(layout, changes)
    if settings["redis"] == redis.PRIVATE and settings["role"] == "head":
        redis.install(layout, settings, user, owner, changes)


def _withdraw_applications(layout: Layout, settings: Settings, changes: Changes) -> None:
    if settings.get("serve_config") or not layout.read(config.SERVE):
        return
    if service.is_active(layout) and layout.launcher_state().get("state") == "running":
        try:
            serve.withdraw(layout, changes)
        except (HostError, OSError) as error:
            if not settings["force"]:
                raise HostError(
                    f"ray_serve_config is unset, and its applications cannot be deleted: {error}\n"
                    "With -e ray_force=true, they stay until the head restarts."
                ) from None
    serve.remove_files(layout, changes)


def _as_stored(layout: Layout, node: NodeFile) -> NodeFile:
    """Keep a stored node.json that differs only in timeouts. The launcher sets those, and a change restarts Ray."""
    stored = layout.node()
    env = {name: value for name, value in stored.get("environment", {}).items() if name not in config.TIMEOUTS}
    if config.KEEPALIVE in stored.get("environment", {}):
        env[config.KEEPALIVE] = config.TIMEOUTS[config.KEEPALIVE]
    return stored if to_json({**stored, "environment": env}) == to_json(node) else node


def configure(
    settings: Settings,
    address: str,
    cluster: Cluster,
    token: str,
    variables: Mapping[str, str],
    changes: Changes,
    python: str | None = None,
    remover: Mapping[str, str] | None = None,
    index_url: str | None = None,
) -> str:
    """Return what the node needs now: `start`, `restart`, `wait` (it is on its way up) or nothing.

    If the cluster has an `expiry`, `remover` is the code that removes it then.
    """
    layout = Layout(settings)
    python = python or python_of(layout, settings)
    if not python:
        raise HostError("This host has no environment for Ray. Apply the role ray_env first, or set ray_env_path.")
    user = account.check(layout, settings)
    if not user:
        changes.folder(layout.data, 0o700)
    claim = claims.confirm(layout, settings, variables, cluster, changes.check)
    if deadline := cluster.get("expiry"):
        claim["hours"], claim["expires"] = deadline["hours"], deadline["time"]
    num_gpus, gpu_variables = limits.gpus_for_ray(layout, settings, claim, variables)
    settings = {**settings, **claims.chosen_ports(settings, claim), "num_gpus": num_gpus}
    python = _plain_path(layout, python, changes)
    head = cluster["head"][0], cluster["head"][1]
    node = command.describe(settings, layout, address, head)
    node["python"], node["user"] = python, user
    node["environment"].update(redis.environment(layout, settings, token), **gpu_variables)
    # conda's variables may be secrets, so they go to variables.json, which no diff shows.
    activated = activation.variables(settings, python)
    variables = {**{name: value for name, value in activated.items() if name not in node["environment"]}, **variables}
    node.update(gpu.describe(settings, layout))
    node.update(node_storage.describe(layout, settings, head))
    if layout.manager and not user:
        node["claim"] = str(layout.public_claim)
    if container_spec := container.describe(layout, settings, python, user):
        node["container"] = container.digest(container_spec)
    engine = container_spec.get("engine")
    node_unit = unit.build(layout, settings, user, claim, engine, node.get("mounts", ()), "disks" in node)
    overrides = unit.drop_in(settings)
    if node_unit:
        unit.check_drop_in(layout, node_unit, overrides)
    node["unit"] = unit.digest(node_unit, overrides)
    files = [to_json(_as_stored(layout, node)), to_json({"variables": variables}), token]

    with changes.lock(layout.software, layout.mode):
        owner = account.ensure(layout, user, changes) if user else None
        if user and settings.get("shared"):
            account.restrict_packages(layout, settings, changes)
        _install_launcher(layout, changes)
        object_folders.make(layout, settings, owner, changes)
        if container_spec and not changes.check:
            container.check(layout, settings, container_spec, node["arguments"])
        elif not changes.check:
            _check_before_restart(layout, node, settings)
        if user:
            node_storage.install(layout, settings, head, token, variables, user, changes)
        _withdraw_applications(layout, settings, changes)
        claims.store(layout, settings, claim, changes)
        container.install(layout, settings, container_spec, changes)
        firewall.apply(layout, settings, cluster["members"], changes)
        changes.write(layout.config / "variables.json", files[1], 0o600, owner, show=False)
        changes.write(layout.token, token, 0o600, owner, show=False)
        changes.write(layout.config / "node.json", files[0], 0o600, owner)
        # Other workers keep no list, so that a host can come or go without a change to them.
        if settings["role"] == "head" or layout.read("firewall.json"):
            changes.write(layout.config / "members.json", to_json({"members": cluster["members"]}))
        else:
            changes.remove(layout.config / "members.json")
        if network := cluster["members"].get("(network)"):
            changes.write(layout.config / "network.json", to_json({"members": {"(network)": network}}))
        changes.write_private(layout.config, job_packages.texts(layout, settings, index_url), owner)
        # A detached node inherits the proxy.
        through = proxy.in_use() if layout.manager else {}
        changes.write_private(layout.config, {config.PROXY: to_json({"variables": through}) if through else ""}, owner)
        job_packages.write_uv_command(layout, python, layout.cache, changes)
        if layout.manager and node_unit:
            limits.install_slice(layout, settings, changes)
            units.set_drop_in(layout.unit, overrides, changes, layout.manager)
            units.install(layout.unit, node_unit, changes, layout.manager)
            if not user:
                rootless.install(layout, layout.manager, changes)
        if deadline:
            expiry.install(layout, settings, deadline, remover, changes)
        else:
            expiry.remove(layout, changes)
        bytecode.keep(layout, changes)
        if user:
            _exclude_from_needrestart(layout, changes)
            gpu_upgrades.hold(layout, settings, changes)
            _install_side_units(layout, settings, user, owner, changes)
            if changes.diff and not changes.check:
                _relabel(layout)
    return service.need(layout, config.digest(*map(os.fsencode, files)))


def runtime(layout: Layout) -> Runtime:
    node = layout.node()
    return {
        "python": node.get("python"),
        "user": node.get("user") or login(os.getuid()),
        "token_file": str(layout.token) if layout.read_token() else None,
    }


def ensure(
    settings: Settings,
    address: str,
    cluster: Cluster,
    token: str,
    variables: Mapping[str, str],
    changes: Changes,
    *,
    python: str | None,
    remover: Mapping[str, str] | None,
    index_url: str | None,
    start: bool,
) -> dict[str, Any]:
    """Configure the node and, with `start`, start it without waiting for the head."""
    need = configure(settings, address, cluster, token, variables, changes, python, remover, index_url)
    if need and start:
        service.start(settings, changes, cluster["head_ports"], together=True)
    return {"need": "" if start else need, "runtime": runtime(Layout(settings))}


def preview(
    settings: Settings, address: str, variables: Mapping[str, str], index_url: str | None = None
) -> tuple[str, bool]:
    """Run `configure` in check mode with the node's current cluster. Return its need, and whether it would write."""
    layout, changes = Layout(settings), Changes(check=True)
    if not python_of(layout, settings):
        return "restart", True
    head = layout.node()["head"]
    cluster: Cluster = {"head": head, "members": layout.read("members.json").get("members") or {"head": head[0]}}
    cluster["expiry"] = expiry.stored(layout)
    need = configure(settings, address, cluster, layout.read_token(), variables, changes, index_url=index_url)
    return need, bool(changes.diff)
