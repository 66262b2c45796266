"""Gathers each host's logs and bundles them, or shows one log of the head as it grows."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ansible import constants

from ..module_utils._core.settings import Settings
from ..module_utils._core.values import InputError
from ..module_utils._diagnostics import secrets
from ..plugin_utils._ansible.action import shown
from ..plugin_utils._ansible.remote_action import RemoteAction
from ..plugin_utils._commands import log_bundle
from ..plugin_utils._settings import registry, resolve


class ActionModule(RemoteAction):
    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        settings = args["settings"]
        if settings["logs_follow"]:
            return {} if self._task.check_mode else self.follow(self.say, "ray_logs", settings=settings)
        path = log_bundle.destination(settings["logs_dest"], settings["cluster_name"])
        if self._task.check_mode:
            return {"changed": bool(args["gathered"])}
        return self._bundle(path, args["gathered"]) if args["gathered"] else self._gather(settings)

    def _gather(self, settings: Settings) -> dict[str, Any]:
        answer = self.try_ask("ray_logs", settings=settings)
        given = resolve.read(self.vars, self._templar)
        own = secrets.within({name: given.get(name) for name, setting in registry.SETTINGS.items() if setting.secret})
        # Ansible's folder for this run is private, and goes when the run ends.
        folder = vars(constants)["DEFAULT_LOCAL_TMP"]
        with tempfile.NamedTemporaryFile("w", dir=folder, delete=False) as file:
            json.dump({**answer, "secrets": [*answer.get("secrets", ()), *own]}, file)
        return {"file": file.name}

    def _bundle(self, path: Path, names: list[str]) -> dict[str, Any]:
        hostvars = self.vars["hostvars"]
        results = [(host, hostvars[host].get(name, {})) for host in self.vars["ansible_play_hosts"] for name in names]
        files = {host: Path(result["file"]) for host, result in results if "file" in result}
        errors = log_bundle.write(path, files)
        missing = [f"Missing {host}: {error}" for host, error in errors.items()]
        if len(errors) == len(files):
            raise InputError("\n".join(["No host gave its logs.", *missing]))
        summary = f"{path} holds the logs of {len(files) - len(errors)} of {len(files)} hosts."
        return {**shown("\n".join([summary, *missing])), "changed": True, "path": str(path)}
