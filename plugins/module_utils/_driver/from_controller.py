"""Installs the driver for a controller, which must never reboot its own machine."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._core.settings import Settings
from .._image import identity
from .._system.changes import Changes
from .ensure import ensure


def ensure_driver(
    settings: Settings, controller: str, is_local: bool, is_ours: bool, changes: Changes
) -> Mapping[str, Any]:
    """`controller` identifies the machine that runs Ansible, which may be this one under any address."""
    return ensure(settings, changes, is_local or controller == identity.of_this_machine(), is_ours)
