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


def send(action: Action, settings: EnvSettings) -> dict[str, Any]:
    folder = Path(settings["wheel_dir"] or "").expanduser()
    if not folder.is_dir():
        fix = "Give a folder that exists on the hosts or on the controller"
        raise refuse("ray_wheel_dir", settings["wheel_dir"], fix)
    with tempfile.NamedTemporaryFile(suffix=".zip") as file:
        archive.pack(folder, (path.name for path in folder.iterdir() if path.is_file()), file.name, compress=False)
        result = action.call(wheels.unpack, settings, action.send(file.name), action.changes)
    if result.get("failed"):
        raise InputError(result["msg"])
    return result
