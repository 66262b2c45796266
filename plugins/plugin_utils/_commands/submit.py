"""`submit`: sends a job and its working directory to the head, and shows its output. Lists, stops and clears jobs."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping
from typing import Any

from ...module_utils._core.values import InputError
from ...module_utils._ray import jobs
from ...module_utils._ray.job_folders import Cleared
from .._ansible.remote_action import read_by_a_program
from . import job_request, outputs, report
from .target import Outcome, Target


def run(target: Target, entrypoint: str | None, runtime_env: Any, stream: bool) -> Outcome:
    """With `stream`, the job's output is printed as it comes."""
    action, job_id = target.settings["job_action"], target.settings["job_id"]
    stream = stream and not read_by_a_program()
    if action == "run":
        return _run(target, entrypoint, runtime_env, stream)
    if action == "list":
        return Outcome([report.jobs(target.on_head(jobs.listing)["jobs"])])
    if action == "clear":
        return _clear(target, job_id)
    if not job_id:
        raise InputError(f"ray_job_action is {action!r}, and ray_job_id is unset. Give the id that `list` shows.")
    if action == "stop":
        return _stop(target, job_id)
    return Outcome() if target.check else _follow(target, {"id": job_id}, stream)


def _run(target: Target, entrypoint: str | None, runtime_env: Any, stream: bool) -> Outcome:
    with tempfile.NamedTemporaryFile(suffix=".zip") as archive:
        request, packed = job_request.build(target.settings, entrypoint, runtime_env, target.action.vars, archive.name)
        if target.check:
            target.changes.note("submit the job")
            return Outcome()
        answer = target.on_head(jobs.submit, request, target.upload(archive.name) if packed else None)
    job_id, folder = answer["id"], answer["folder"]
    kept = f"Its files are in {folder} on the head. To fetch one: sync -e ray_pull=PATH -e ray_job_id={job_id}"
    hint = f"Job {job_id} is submitted.\nTo follow (or stop) it: -e ray_job_action=follow -e ray_job_id={job_id}"
    values = {"id": job_id, "folder": folder}
    if target.settings["detach"]:
        return Outcome([hint, kept], values=values)
    if stream:
        target.action.say(f"{hint}\nCtrl-C leaves it running.\n")
    return _follow(target, values, stream, kept)


def _follow(target: Target, values: Mapping[str, str], stream: bool, *notes: str) -> Outcome:
    pieces: list[str] = []
    show = target.action.say if stream else pieces.append
    job = target.action.follow(show, lambda position: target.on_head(jobs.follow, values["id"], position))
    failed = job["status"] != "SUCCEEDED"
    end = f"Job {job['id']} {job['status']}" + (f": {job['message']}" if failed else "")
    return Outcome([*"".join(pieces).expandtabs().splitlines(), *notes, end], failed, {**values, "id": job["id"]})


def _stop(target: Target, job_id: str) -> Outcome:
    job = target.on_head(jobs.stop, job_id)
    stopped = "stopped; Ray lists it as " if target.changes.diff and not target.check else ""
    return Outcome([f"Job {job['id']} is {stopped}{job['status']}"], values={"id": job["id"]})


def _clear(target: Target, job_id: str | None) -> Outcome:
    answer = target.on_head(jobs.clear, job_id)
    done = Cleared(*(answer[key] for key in Cleared._fields))
    return Outcome([outputs.cleared(done, job_id, target.check)])
