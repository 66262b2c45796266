"""Reports what the controller must know of a host, and checks that Ray can run there. It only reserves ports."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

from .._core import ports
from .._core.settings import EnvSettings, LayoutSettings, NodeSettings, Settings
from .._core.versions import fingerprint
from .._env import container_image, env, existing_env, lock, setup
from .._launcher import processes
from .._launcher.config import NodeFile, uses_tls
from .._ray import busy
from .._runs import marks
from .._sharing import claims, expiry, limits, turns
from .._storage import node_storage, sftp
from .._system import account, code_paths, firewall, gpu, network, rootless, ssh_keys, units
from .._system.changes import Changes
from .._system.layout import Layout
from .._system.records import Probe
from .._system.system import HostError
from . import auth, node, object_folders, owner, redis, service

_RUNNING_BYTES = 100 * 2**20
# Up to this size, Ray puts a store that /dev/shm cannot hold on the disk.
_SLOW_STORE_BYTES = 10**10


def _check_host(layout: Layout) -> None:
    if layout.manager and not Path("/run/systemd/system").is_dir():
        raise HostError("This host does not run systemd. Set ray_service to detached to run Ray as the login user.")
    if layout.systemd and os.geteuid() != 0:
        raise HostError("ray_service is 'systemd', which needs root. Allow sudo, or set ray_service to user.")


def _check_store(settings: NodeSettings) -> None:
    """Ray would refuse such a size only at its start, after the running node has been stopped."""
    size = settings["object_store_memory"] or 0
    room, place = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), "memory"
    if size > _SLOW_STORE_BYTES and os.path.isdir("/dev/shm") and "plasma-directory" not in settings["start_params"]:
        room, place = min((room, place), (shutil.disk_usage("/dev/shm").total, "/dev/shm"))
    if size > room:
        raise HostError(f"ray_object_store_memory is {size} bytes, and this host's {place} has {room}. Lower it.")


def _check_node(layout: Layout, settings: Settings, address: str, active: bool, ssh_port: int | None) -> None:
    user = account.check(layout, settings)
    object_folders.check(layout, settings, user)
    node_storage.check(layout, settings, user)
    if layout.manager:
        if not layout.systemd:
            rootless.check(layout.manager)
        units.require_ours(layout.unit, layout.manager)
    env.require_space(layout.data, _RUNNING_BYTES, "Ray's logs")
    _check_store(settings)
    redis.check(settings)
    if settings["role"] == "head":
        network.require_own("ray_dashboard_host", settings["dashboard_host"])
    for port in {ssh_port or 22, *(network.ssh_ports() if settings["firewall"] else ())}:
        if any(first <= port <= last for first, last in ports.ranges(settings, settings["role"])):
            raise HostError(f"SSH's port {port} is among Ray's ports. Change ray_port or ray_worker_ports.")
    held = [*layout.node().get("ports", {}).values(), *layout.launcher_state().get("ports", [])]
    wanted = ports.named(settings, settings["role"])
    # A detached launcher that was killed leaves Ray behind, which the next launcher ends.
    ours = held if active or (held and not layout.manager and processes.marked(str(layout.config))) else []
    if settings["role"] == "head" and settings["redis"] == redis.PRIVATE and not redis.is_installed(layout):
        wanted["redis"] = ports.redis(settings)
    if settings["role"] == "head" and settings["shared_storage"] and layout.systemd and not sftp.is_served(layout):
        wanted["shared folder"] = ports.sftp(settings["port"])
    network.require_free({name: port for name, port in wanted.items() if port not in ours}, address)


def environment(layout: Layout, settings: EnvSettings) -> Probe:
    """The `lock` that this host has for these settings, and the id of the one that is `installed`."""
    installed = (
        container_image.installed(layout, settings) if settings["container_image"] else env.installed(layout, settings)
    )
    return {"lock": lock.stored(layout, settings), "installed": installed}


def check_restart(
    layout: Layout,
    settings: Settings,
    address: str,
    variables: Mapping[str, str],
    found: Probe,
    index_url: str | None = None,
) -> tuple[bool, bool]:
    """Return whether the running node is up to date, and whether these settings restart it. Fail if that ends work."""
    need, writes = node.preview(settings, address, variables, index_url)
    wanted = (found["lock"] or {}).get("id", "")
    # Only the head stores the lock. The controller compares each worker's environment with it.
    has_lock = settings["role"] == "head" and not settings["env_path"]
    restarts = need == "restart" or (has_lock and found["installed"] != wanted)
    if restarts:
        busy.refuse_restart(layout, settings)
    return not need and not writes, restarts


def _look_for_node(
    layout: Layout,
    settings: Settings,
    ssh: Mapping[str, Any],
    variables: Mapping[str, str],
    found: Probe,
    check: bool,
    index_url: str | None,
) -> None:
    found["address"] = network.node_address(settings["network"], ssh.get("address"))
    claim, found["reserved"] = claims.reserve(layout, settings, variables, check)
    found["ports"] = claims.chosen_ports(settings, claim)
    found["warnings"] += limits.warnings(layout, settings, claim)
    try:
        _check_node(layout, settings | found["ports"], found["address"], found["active"], ssh.get("port"))
        settled = restarts = False
        if found["running"]:
            settled, restarts = check_restart(layout, settings, found["address"], variables, found, index_url)
    except HostError:
        if found["reserved"]:
            layout.end_reservation()
        raise
    found["settled"], found["restarts"] = settled and not found["driver_pending"], restarts


def _current_state(layout: Layout, settings: EnvSettings) -> Probe:
    _check_host(layout)
    written = layout.node()
    active = bool(written) and service.is_active(layout)
    shown = ("role", "address", "head", "ports", "worker_ports", "dashboard_host")
    return {
        "host": env.this_host(),
        "node": cast(NodeFile, {key: value for key, value in written.items() if key in shown}) or None,
        "runtime": node.runtime(layout),
        "active": active,
        "running": active and layout.launcher_state().get("state") == "running",
        "token": fingerprint(token) if (token := layout.read_token()) else None,
        "members": layout.read("members.json").get("members", {}),
        "filters": bool(layout.read("firewall.json")),
        "expiry": expiry.stored(layout),
        "ends_after_run": marks.ends_after_run(layout),
        **environment(layout, settings),
    }


def look_at_head(settings: Settings, check_token: bool, changes: Changes) -> Probe:
    """What a head outside this run has. A proof on a worker cannot reach its dashboard, so this checks the token."""
    layout = Layout(settings)
    found = _current_state(layout, settings)
    if check_token and found["running"]:
        auth.require(layout, settings["start_timeout"], stop=not (changes.check or owner.conflict(layout, settings)))
    return found


def look_at_peer(settings: Settings, ssh_address: str) -> Probe:
    """What a host outside this run or this batch has, and the address that its node has or will have."""
    address = network.node_address(settings["network"], ssh_address)
    return {**_current_state(Layout(settings), settings), "address": address}


def refuse_busy_restart(
    settings: Settings, variables: Mapping[str, str], turn: turns.Turn | None = None
) -> dict[str, Any]:
    """Fail if these settings would restart a head that has work. Return what a head that replaces it must know."""
    layout = Layout(settings)
    with turns.taking(turns.Place.on_head(settings), turn) as taken:
        written = layout.node()
        if written and service.is_active(layout) and layout.launcher_state().get("state") == "running":
            # It is not known yet whether the head can get an autoscaler, so it is assumed to keep what it has.
            has = "--no-monitor" in written["arguments"]
            scales = has if settings["autoscaler"] is None else settings["autoscaler"]
            found = environment(layout, settings)
            check_restart(layout, {**settings, "autoscaler": scales}, written["address"], variables, found)
        return {"listed_keys": ssh_keys.ever_listed(layout), "lacks_join_key": not layout.read("join.json"), **taken}


def release(settings: LayoutSettings) -> None:
    """Give back the ports and the share of the host that `look` has reserved."""
    Layout(settings).end_reservation()


def look(
    settings: Settings,
    *,
    for_node: bool,
    ssh: Mapping[str, Any],
    variables: Mapping[str, str] | None = None,
    check: bool = False,
    index_url: str | None = None,
) -> Probe:
    """With `for_node`, the node is about to be written and started, so its address and ports are chosen and checked."""
    layout = Layout(settings)
    found = _current_state(layout, settings)
    written = found["node"]
    owner.require_own(layout, settings)
    if for_node and found["running"] and written and written["role"] == "head" and not check:
        # The proof checks the token too, since Ray may restart before it, but a run that fails earlier never gets
        # there.
        auth.stop_if_open(layout, auth.failures(layout))
    found["deadline"] = expiry.deadline(layout, settings["max_hours"] if settings.get("shared") else None)
    found["setup_pending"] = setup.pending(layout, settings)
    found["code"] = code_paths.current(settings)
    found["driver_pending"], found["warnings"] = gpu.pending(settings), gpu.warnings(settings)
    found["has_wheels"] = os.path.isabs(wheels := settings["wheel_dir"] or "") and os.path.isdir(wheels)
    found["has_wheel_copy"] = layout.wheels.is_dir()
    if settings["env_path"]:
        found["given_env"] = existing_env.summary(settings)
    elif not uses_tls(variables or {}):
        found["may_serve"] = found["filters"] or not firewall.is_on()
    if for_node:
        _look_for_node(layout, settings, ssh, variables or {}, found, check, index_url)
    elif written:
        found["address"] = written["address"]
        found["ports"] = claims.chosen_ports(settings, {"block": layout.claim().get("block", 0)})
    return found


def look_at_head_in_turn(settings: Settings, turn: turns.Turn, changes: Changes) -> dict[str, Any]:
    """`look_at_head`, for a run that is about to change that head's workers."""
    with turns.taking(turns.Place.on_head(settings), turn) as taken:
        return {**look_at_head(settings, True, changes), **taken}


def look_in_turn(
    settings: Settings,
    turn: turns.Turn,
    for_node: bool,
    ssh: Mapping[str, Any],
    variables: Mapping[str, str],
    index_url: str | None,
) -> dict[str, Any]:
    """`look`, on a head that this run is about to change."""
    with turns.taking(turns.Place.on_head(settings), turn) as taken:
        return {**look(settings, for_node=for_node, ssh=ssh, variables=variables, index_url=index_url), **taken}
