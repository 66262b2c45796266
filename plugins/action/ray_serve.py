"""Sends ray_serve_config and its code to the head, and waits until Serve runs it."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..module_utils._core.settings import Settings
from ..module_utils._core.values import InputError
from ..module_utils._launcher import trees
from ..module_utils._ray import serve
from ..plugin_utils._ansible.action import shown
from ..plugin_utils._ansible.remote_action import RemoteAction
from ..plugin_utils._commands import serve_file, serve_report


class ActionModule(RemoteAction):
    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        settings: Settings = args["settings"]
        if not settings["serve_config"]:
            return {}
        if settings["role"] != "head":
            raise InputError(f"Serve is deployed on the head. Apply ray_serve to the group {settings['head_group']}.")
        config, code = serve_file.read(settings["serve_config"], self.vars["ansible_inventory_sources"])
        with trees.temporary() as folder:
            archives = {}
            for number, (runtime_env, working_dir) in enumerate(code):
                archive = str(Path(folder, f"{number}.zip"))
                # Serve replaces the replicas when this name changes.
                package = f"rayfleet-serve-{working_dir.pack(archive)[0].id}.zip"
                runtime_env["working_dir"], archives[package] = f"gcs://{package}", archive
            timeout = settings["serve_timeout"]
            while "missing" in (result := self.ask(serve.ensure, settings, config, [*archives], timeout, self.changes)):
                for package in result["missing"]:
                    self.ask(serve.store, settings, package, self.send(archives[package]))
        health = result.pop("health", None)
        return {**result, **shown("\n".join(serve_report.lines(health)))} if health else result
