"""Sets up the head's service for workers that configure themselves."""

from __future__ import annotations

import contextlib
import re
import time
from collections.abc import Collection, Mapping
from typing import Any, TypedDict

from .._core.boot_script import JOIN_PORT, JOIN_SYSTEMD, OLD_HEAD
from .._core.settings import LayoutSettings
from .._env.env import base_python
from .._launcher.config import FORMAT
from .._node import join_reports
from .._ray.dashboard import Dashboard
from .._system import bytecode, ssh_keys, units
from .._system.changes import Changes, to_json
from .._system.layout import Layout
from .._system.system import HostError, install_package, run, which
from .._system.units import Unit
from . import bundle, endpoint, plans, server

_CALL_SECONDS = 5


class Logins(TypedDict):
    """SSH keys: those that the caller knows to have been `listed` at some time, and those that are `allowed` now."""

    listed: list[str]
    allowed: list[str]


def _install_units(layout: Layout, address: str, changes: Changes) -> None:
    workers = f"new workers of the Ray cluster {layout.name}"
    service = Unit(Description=f"Code and settings for {workers}", StartLimitIntervalSec=0)
    service.add("Service", ExecStart=f"{base_python()} -IBS {layout.bundle}", DynamicUser="yes", LimitNOFILE=8192)
    service.add("Service", StateDirectory=layout.join_unit, LoadCredential=f"join.json:{layout.config / 'join.json'}")
    socket = Unit(Description=f"Where {workers} call").add("Install", WantedBy="sockets.target")
    socket.add("Socket", ListenStream=f"{address}:{JOIN_PORT}", FreeBind="yes")
    changes.write(units.UNITS / f"{layout.join_unit}.service", service.text())
    units.install(f"{layout.join_unit}.socket", socket, changes)


def _require_credentials_in_systemd() -> None:
    """Without LoadCredential the service would die at each call, and the workers would wait with no error."""
    version = re.match(r"systemd (\d+)", run(["systemctl", "--version"]).stdout)
    if version and int(version[1]) < JOIN_SYSTEMD:
        raise HostError(f"The head has systemd {version[1]}. {OLD_HEAD}.")


def _require_openssl(changes: Changes) -> None:
    if not which("openssl") and changes.note("install openssl"):
        install_package("openssl")
    if not changes.check:
        # If this failed only in the service, the workers would wait with no error.
        endpoint.new_certificate()


def _workers_without_tls(layout: Layout) -> list[str]:
    """The workers that were configuring themselves when the head moved to TLS, and so cannot get their settings.

    One that waits for its plan has not reported yet, but calls every two seconds.
    """
    time.sleep(_CALL_SECONDS)
    reports = join_reports.reports(layout).items()
    return [address for address, report in reports if report["state"] == "configuring" or report == server.NO_TLS]


def _adopt(layout: Layout, known: Collection[str]) -> None:
    """Record the workers that are older than this head as having old settings, so that a run repairs them.

    A worker reports once, so one that joined a head since deleted never calls this one.
    """
    folder = join_reports.folder(layout)
    folder.parent.mkdir(0o700, exist_ok=True)
    Changes().folder(folder)
    for address in known:
        if not (folder / f"{address}.json").exists():
            Changes().write(folder / f"{address}.json", to_json({"state": "joined", "plan": ""}))


def _await_callers(layout: Layout, known: Collection[str]) -> None:
    """The workers of an interrupted first run have been calling all along, and need no repair."""
    deadline = time.monotonic() + _CALL_SECONDS
    while time.monotonic() < deadline:
        reports = join_reports.reports(layout)
        if all(reports.get(address, {}).get("plan") != "" for address in known):
            return
        time.sleep(0.2)


def _to_repair(layout: Layout, pools: Mapping[str, Any], known: Mapping[str, str]) -> list[str]:
    """The workers that were there before this run and have failed, have old settings, or have left."""
    alive, evicted = None, set()
    with contextlib.suppress(HostError):
        listed = Dashboard(layout).nodes()
        alive = {node["address"] for node in listed if node["state"] == "alive"}
        evicted = {node["address"] for node in listed if join_reports.is_evicted(node)}
    found = []
    for address, report in join_reports.reports(layout).items():
        # One that is being evicted would refuse to start, and so fail the run.
        if known.get(address) in pools and not (address in evicted and report["state"] == "joined"):
            has_left = report["state"] == "joined" and alive is not None and address not in alive
            if has_left or report.get("plan") != pools[known[address]]["id"]:
                found.append(address)
    return found


def publish(
    settings: LayoutSettings,
    offer: Mapping[str, Any],
    key: str,
    known: Mapping[str, str],
    logins: Logins,
    changes: Changes,
) -> dict[str, Any]:
    """`offer` has the `network`, the `pools`' plans, what is `common` to them, and whether a worker `shares_wheels`.

    `known` is {address: pool}.
    """
    if offer["pools"]:
        _require_credentials_in_systemd()
    layout = Layout(settings)
    # A lock that this run has resolved lacks the key that the head's stored one has.
    common = {**offer["common"], "lock": offer["common"]["lock"] and {"format": FORMAT, **offer["common"]["lock"]}}
    with changes.lock(layout.software):
        listed = ssh_keys.remember(layout, logins["listed"], changes)
        refused = sorted(set(listed) - ssh_keys.bare(logins["allowed"]))
        ssh_keys.require_another(refused)
        ssh_keys.refuse(settings, refused, changes)
        common.update({"refused_keys": refused} if refused else {})
        stored = layout.read("join.json")
        pools = plans.with_ids(offer["pools"], common, stored.get("syncs", 0))
        synced = {"syncs": stored["syncs"]} if "syncs" in stored else {}
        inherits = bool(known) and not stored and not changes.check
        gains_tls = bool(stored) and not stored.get("tls") and not changes.check
        if inherits:
            _adopt(layout, known)
        # Each controller has its own key, and a pool keeps the one that it was made with.
        keys = sorted({key, *stored.get("keys", [])})
        if not stored.get("tls"):
            _require_openssl(changes)
        stale = bundle.install(layout.bundle, changes)
        text = to_json({**offer, "common": common, "pools": pools, "keys": keys, "tls": True, **synced})
        stale |= changes.write(layout.config / "join.json", text, 0o600, show=False)
        _install_units(layout, common["cluster"]["head"][0], changes)
        if not changes.check:
            join_reports.clear_failures(layout, keep=known)
            if stale:
                run(["systemctl", "stop", f"{layout.join_unit}.service"])
            run(["systemctl", "start", f"{layout.join_unit}.socket"], f"Cannot listen on port {JOIN_PORT}")
        bytecode.keep(layout, changes)
    if inherits:
        _await_callers(layout, known)
    without_tls = _workers_without_tls(layout) if gains_tls else []
    repair = sorted({*without_tls, *_to_repair(layout, pools, known)})
    return {"first": not stored, "repair": repair, "listed_keys": listed, "refused_keys": refused if listed else None}
