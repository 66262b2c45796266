"""Reads the `ray_*` variables by their one definition, in the folder `groups`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any, cast

from ...module_utils._core import ports, values
from ...module_utils._core.settings import Settings
from ...module_utils._core.values import InputError
from .definition import Group

_FILES = Path(__file__).with_name("groups").glob("[a-z]*.py")
GROUPS: list[Group] = sorted(
    (import_module(f".groups.{path.stem}", __package__).GROUP for path in _FILES),
    key=lambda group: (group.rank, group.title),
)
SETTINGS = {
    setting.name: replace(
        setting, targets=setting.targets or group.targets, commands=setting.commands or group.commands
    )
    for group in GROUPS
    for setting in group.settings
}
PER_RUN = [name.removeprefix("ray_") for name, setting in SETTINGS.items() if setting.per_run and not setting.secret]


def refuse_unknown(names: Iterable[str], allowed: Iterable[str]) -> None:
    for name in sorted(set(names) - set(SETTINGS) - set(allowed)):
        if name.startswith("ray_"):
            near = values.nearest(name[4:], (known[4:] for known in SETTINGS))
            guess = f"Did you mean ray_{near}? " if near else ""
            raise InputError(
                f"{name} is not a setting of rayfleet. {guess}If it is your own, list it in ray_other_variables."
            )


def parse(given: Mapping[str, Any]) -> Settings:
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
    # On a host that other clusters use, the probe chooses other ports for these.
    unset = {name: port for name, port in ports.block(0).items() if settings[name] is None}
    settings.update(unset, free_ports=list(unset))
    parsed = cast(Settings, settings)
    for group in GROUPS:
        if group.check:
            group.check(parsed)
    return parsed
