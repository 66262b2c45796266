"""Puts the autoscaler, the limits and the meter on the head. Only for a limit does a run wait for the libraries."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any

from .._env.env import base_python
from .._launcher.config import read_json
from .._runs import marks
from .._system import programs, units
from .._system.changes import Changes, to_json
from .._system.layout import UNITS, Layout
from .._system.system import HostError, run
from .._system.units import Unit
from . import ledger_file
from .libraries import Libraries
from .paths import CONFIG, Places


def _unit(layout: Layout, command: str, description: str) -> Unit:
    unit = Unit(Description=f"{description} of the Ray cluster {layout.name}").wants("network-online.target")
    unit.add("Unit", StartLimitIntervalSec=0)
    unit.add("Service", ExecStart=f"{base_python()} -IBS {Places(layout).code} {command} {layout.name}")
    unit.add("Service", SyslogIdentifier=f"rayfleet-{layout.name}-{command}", Restart="always", RestartSec=2)
    return unit.add("Service", TimeoutStopSec=5, OOMPolicy="continue").add("Install", WantedBy="multi-user.target")


def counted_from(before: Mapping[str, Any], max_hours: float | None, now: float) -> float | None:
    """The hours count from the run that set them. A run that finds them used up would otherwise be the last."""
    if not max_hours:
        return None
    same = before.get("settings", {}).get("max_hours") == max_hours
    return float(before["since"]) if same and before["since"] + max_hours * 3600 > now else now


def pause(layout: Layout, run_id: str, changes: Changes, max_cost: float | None = None) -> None:
    """Return once neither the autoscaler nor a removal makes any more calls."""
    if changes.check:
        return
    places = Places(layout)
    running = (layout.config / CONFIG).exists() and not places.paused_until()
    places.pause(run_id, max_cost)
    if running:
        run(["systemctl", "try-restart", places.scaler_unit])
        if read_json(str(places.limits_state)).get("ending"):
            run(["systemctl", "try-restart", places.limits_unit])
            for unit in (places.scaler_unit, layout.unit):
                run(["systemctl", "start", "--no-block", unit])


def _count(layout: Layout, cost: Mapping[str, Any] | None, stale: bool, changes: Changes) -> None:
    if cost:
        ledger_file.take(layout, cost, changes)
        units.keep_running(Places(layout).meter_unit, _unit(layout, "meter", "Cost meter"), stale, changes)


def install(
    layout: Layout, config: Mapping[str, Any], sources: Mapping[str, str], run_id: str, changes: Changes
) -> float | None:
    """Return when ray_max_hours ends the cluster. `sources` are our modules' texts by name. A `run_id` pauses."""
    places, settings = Places(layout), config["settings"]
    scale, limit = config["handover"]["scale"], config["handover"]["remove"]
    # The prices stay out of the stored configuration, a change of which restarts the units.
    cost, config = config.get("cost"), {key: value for key, value in config.items() if key != "cost"}
    stale = programs.install_compiled(places.code, sources, "rayfleet._autoscaler.main", changes)
    if not (scale or limit):
        _count(layout, cost, remove(layout, changes) or stale, changes)
        return None
    # A cluster that is resumed gets its hours anew.
    since = counted_from({} if places.stopped.exists() else layout.read(CONFIG), settings["max_hours"], time.time())
    if run_id:
        pause(layout, run_id, changes)
    stale |= changes.write(places.provider, sources["rayfleet._autoscaler.provider"], show=False)
    stale |= changes.write(layout.config / CONFIG, to_json({**config, "since": since}), 0o600, show=False)
    _count(layout, cost, stale, changes)
    for unit, command, description, wanted in (
        (places.scaler_unit, "autoscaler", "Autoscaler", scale),
        (places.limits_unit, "limits", "Idle and lifetime limits", limit),
    ):
        if not wanted:
            units.remove(unit, changes)
            continue
        units.keep_running(unit, _unit(layout, command, description), stale, changes)
    if limit and layout.node() and not changes.check:
        try:
            Libraries(layout, config).install()
        except HostError as error:
            raise HostError(f"The cluster runs and is billed, but no limit can end it. {error}") from None
    return since and since + settings["max_hours"] * 3600


def remove(layout: Layout, changes: Changes) -> bool:
    """All but the meter. Returns whether there was anything."""
    places = Places(layout)
    if units.is_ours(UNITS / places.scaler_unit) or units.is_ours(UNITS / places.limits_unit):
        for unit in (places.limits_unit, places.scaler_unit):
            units.remove(unit, changes)
        for path in (*places.software.glob("libraries-*"), places.provider, places.data):
            changes.remove(path)
    return changes.remove(layout.config / CONFIG)


def ensure(
    name: str,
    config: Mapping[str, Any] | None,
    sources: Mapping[str, str],
    run_id: str,
    changes: Changes,
    made_by_run: bool = False,
    max_cost: float | None = None,
) -> dict[str, Any]:
    """Install the autoscaler of the cluster `name` or, without a `config`, only pause one that is installed."""
    layout = Layout({"cluster_name": name, "service": "systemd"})
    if made_by_run:
        marks.set_made_by_run(layout, changes)
    ends = install(layout, config, sources, run_id, changes) if config else None
    installed = (layout.config / CONFIG).exists()
    if installed and not config:
        pause(layout, run_id, changes, max_cost)
    found = {"ends": ends, "installed": installed, "pause": str(Places(layout).pauses / run_id)}
    return {**found, "cost": ledger_file.report(layout)}
