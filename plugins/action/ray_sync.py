"""Pushes files to a node or pulls them from it, as Ray's user."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..module_utils._core.values import InputError
from ..plugin_utils._access.transport import transport_to
from ..plugin_utils._ansible.action import shown
from ..plugin_utils._ansible.remote_action import RemoteAction
from ..plugin_utils._transfer import rsync


class ActionModule(RemoteAction):
    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        settings = args["settings"]
        if "_raw_params" in self.vars:
            raise InputError("""A path is cut at a space. Quote it twice: -e 'ray_push="my files"'.""")
        rsync.check(settings)
        way = transport_to(self)
        node = self.ask("ray_sync", settings=settings, path=rsync.from_a_job(settings))
        if not node["ready"]:
            return {"changed": True}
        host = self.vars["inventory_hostname"]
        transfer = rsync.Transfer.of(settings, node["home"], host, node["mounts"], node["start"])
        lines = transfer.run(way.remote_shell(), node["words"], self._task.check_mode)
        files = [line.split(maxsplit=1)[-1] for line in lines]
        outcome = f"{len(files)} {'to change' if self._task.check_mode else 'changed'}" if files else "up to date"
        result = {
            **shown(f"{transfer.source} -> {transfer.dest}: {outcome}"),
            "changed": node["changed"] or bool(files),
        }
        return {**result, **({"diff": {"prepared": "\n".join(lines)}} if self._task.diff and lines else {})}
