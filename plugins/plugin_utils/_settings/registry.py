"""Every `ray_*` variable, collected from the folder `groups`."""

from __future__ import annotations

from collections.abc import Iterable
from importlib import import_module
from pathlib import Path

from ...module_utils._core import values
from ...module_utils._core.values import InputError
from .definition import Group, Scope, Setting

_FILES = Path(__file__).with_name("groups").glob("[a-z]*.py")
GROUPS: list[Group] = sorted(
    (import_module(f".groups.{path.stem}", __package__).GROUP for path in _FILES),
    key=lambda group: (group.rank, group.title),
)
SETTINGS = {setting.name: setting for group in GROUPS for setting in group.settings}


def with_scope(scope: Scope) -> list[Setting]:
    """The settings that have any of these flags."""
    return [setting for setting in SETTINGS.values() if setting.scope & scope]


def refuse_unknown(names: Iterable[str], allowed: Iterable[str]) -> None:
    for name in sorted(set(names) - set(SETTINGS) - set(allowed)):
        if name.startswith("ray_"):
            near = values.nearest(name[4:], (known[4:] for known in SETTINGS))
            guess = f"Did you mean ray_{near}? " if near else ""
            raise InputError(
                f"{name} is not a setting of rayfleet. {guess}If it is your own, list it in ray_other_variables."
            )
