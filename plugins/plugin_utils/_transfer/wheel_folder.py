"""Sends the controller's ray_wheel_dir to a host that has no such folder."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any

from ...module_utils._core.settings import EnvSettings
from ...module_utils._core.values import InputError, refuse
from ...module_utils._env import wheels
from .._ansible.action import Action
from . import archive


def upload(action: Action, given: str | None, hosts: str) -> str:
    """Return the path of the folder's archive on the host. `hosts` says where else the folder was looked for."""
    folder = Path(given or "").expanduser()
    if not folder.is_dir():
        raise refuse("ray_wheel_dir", given, f"Give a folder that exists on {hosts} or on the controller")
    with tempfile.NamedTemporaryFile(suffix=".zip") as file:
        archive.pack(folder, (path.name for path in folder.iterdir() if path.is_file()), file.name)
        return action.send(file.name)


def send(action: Action, settings: EnvSettings) -> dict[str, Any]:
    result = action.call(wheels.unpack, settings, upload(action, settings["wheel_dir"], "the hosts"), action.changes)
    if result.get("failed"):
        raise InputError(result["msg"])
    return result
