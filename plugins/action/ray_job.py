"""Sends a job and its working directory to the head, and shows its output. Also lists, stops and clears jobs."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping
from typing import Any

from ..module_utils._core.settings import Settings
from ..module_utils._core.values import InputError
from ..module_utils._ray.job_folders import Cleared
from ..plugin_utils._ansible.action import shown
from ..plugin_utils._ansible.remote_action import RemoteAction, read_by_a_program
from ..plugin_utils._commands import job_request, outputs, report


class ActionModule(RemoteAction):
    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        settings, stream = args["settings"], bool(args.get("stream")) and not read_by_a_program()
        action, job_id = settings.get("job_action") or "run", settings.get("job_id")
        if action == "list":
            return shown(report.jobs(self.ask("ray_job", settings=settings, step="list")["jobs"]))
        if action == "clear":
            answer = self.ask("ray_job", settings=settings, step="clear", job_id=job_id)
            done = Cleared(*(answer[key] for key in Cleared._fields))
            return {**shown(outputs.cleared(done, job_id, self._task.check_mode)), "changed": bool(done.cleared)}
        if action != "run" and not job_id:
            raise InputError(f"ray_job_action is {action!r}, and ray_job_id is unset. Give the id that `list` shows.")
        if action == "stop":
            job = self.ask("ray_job", settings=settings, step="stop", job_id=job_id)
            ended = job["changed"] and not self._task.check_mode
            text = f"Job {job['id']} is stopped; Ray lists it as " if ended else f"Job {job['id']} is "
            return {**shown(text + job["status"]), "changed": job["changed"], "id": job["id"]}
        if action == "follow":
            return {} if self._task.check_mode else self._follow(settings, job_id, stream)
        submitted = self._submit(args)
        if not submitted:
            return {"changed": True}
        job_id, folder = submitted["id"], submitted["folder"]
        kept = f"Its files are in {folder} on the head. To fetch one: sync -e ray_pull=PATH -e ray_job_id={job_id}"
        hint = f"Job {job_id} is submitted.\nTo follow (or stop) it: -e ray_job_action=follow -e ray_job_id={job_id}"
        if settings.get("detach"):
            return {**shown(f"{hint}\n{kept}"), "changed": True, "id": job_id, "folder": folder}
        if stream:
            self.say(f"{hint}\nCtrl-C leaves it running.\n")
        return {**self._follow(settings, job_id, stream, kept), "changed": True, "folder": folder}

    def _follow(self, settings: Settings, job_id: str | None, stream: bool, *notes: str) -> dict[str, Any]:
        pieces: list[str] = []
        job = self.follow(
            self.say if stream else pieces.append, "ray_job", settings=settings, step="follow", job_id=job_id
        )
        failed = job["status"] != "SUCCEEDED"
        end = f"Job {job['id']} {job['status']}" + (f": {job['message']}" if failed else "")
        return {
            **shown("\n".join([*"".join(pieces).expandtabs().splitlines(), *notes, end])),
            "failed": failed,
            "id": job["id"],
        }

    def _submit(self, args: Mapping[str, Any]) -> Mapping[str, Any] | None:
        with tempfile.NamedTemporaryFile(suffix=".zip") as archive:
            job, packed = job_request.build(args, self.vars, archive.name)
            if self._task.check_mode:
                return None
            sent = self.send(archive.name) if packed else None
        return self.ask("ray_job", settings=args["settings"], step="submit", request=job, archive=sent)
