"""Sends the controller's wheel folder to a host that has none."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..module_utils._core.values import refuse
from ..plugin_utils._ansible.action import Action
from ..plugin_utils._transfer import archive as transfer_archive


class ActionModule(Action):
    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        given = args["settings"]["wheel_dir"]
        folder = Path(given).expanduser()
        if not folder.is_dir():
            raise refuse("ray_wheel_dir", given, "Give a folder that exists on the hosts or on the controller")
        with tempfile.NamedTemporaryFile(suffix=".zip") as archive:
            transfer_archive.pack(
                folder, (path.name for path in folder.iterdir() if path.is_file()), archive.name, compress=False
            )
            return self.call("ray_wheels", settings=args["settings"], archive=self.send(archive.name))
