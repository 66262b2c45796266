"""`submit`: sends a job and its working directory to the head, and shows its output. Lists, stops and clears jobs."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping
from typing import Any

from ...module_utils._core.values import InputError
from ...module_utils._ray import jobs
from ...module_utils._ray.job_folders import Cleared
from .._ansible import hints
from .._ansible.remote_action import read_by_a_program
from .._progress import report_file
from .._transfer.working_dir import Sent, WorkingDir
from . import job_request, outputs, report
from .target import Outcome, Target


def run(target: Target, entrypoint: str | None, runtime_env: Any, stream: bool, secrets: Any = None) -> Outcome:
    """With `stream`, the job's output is printed as it comes."""
    action, job_id = target.settings["job_action"], target.settings["job_id"]
    stream = stream and not read_by_a_program()
    if action == "run":
        return _run(
            target, *job_request.build(target.settings, entrypoint, runtime_env, secrets, target.action.vars), stream
        )
    if action == "list":
        listed = target.on_head(jobs.listing)["jobs"]
        return Outcome([report.jobs(listed)], report={"jobs": listed})
    if action == "clear":
        return _clear(target, job_id)
    if not job_id:
        raise InputError(f"ray_job_action is {action!r}, and ray_job_id is unset. Give the id that `list` shows.")
    if action == "stop":
        return _stop(target, job_id)
    return Outcome() if target.check else _follow(target, {"id": job_id}, stream)


def _how_to_fetch(job_id: str) -> str:
    if hints.by_rayfleet():
        return hints.rayfleet("sync", ray_job_id=job_id, ray_pull="PATH")
    return f"sync -e ray_pull=PATH -e ray_job_id={job_id}"


def _how_to_follow(job_id: str) -> str:
    if not hints.by_rayfleet():
        return f"To follow (or stop) it: -e ray_job_action=follow -e ray_job_id={job_id}"
    return "\n".join(
        f"To {action} it: {hints.rayfleet('submit', ray_job_action=action, ray_job_id=job_id)}"
        for action in ("follow", "stop")
    )


def send(target: Target, request: Mapping[str, Any], code: WorkingDir | None) -> Mapping[str, Any]:
    """Submit the job, with those of its files that the head does not have from the last time."""
    if not code:
        return target.on_head(jobs.submit, request, None)
    sent = Sent(target.cache)
    for before in (sent.of(code.folder), None):
        with tempfile.NamedTemporaryFile(suffix=".zip") as archive:
            change, digests = code.pack(archive.name, before)
            answer = target.on_head(jobs.submit, request, target.upload(archive.name), change)
        if "id" in answer:
            break
    sent.note(code.folder, digests)
    return answer


def _run(target: Target, request: Mapping[str, Any], code: WorkingDir | None, stream: bool) -> Outcome:
    if target.check:
        if code:
            with tempfile.NamedTemporaryFile(suffix=".zip") as archive:
                code.pack(archive.name)
        target.changes.note("submit the job")
        return Outcome()
    if hints.by_rayfleet():
        listing = hints.rayfleet("submit", ray_job_action="list")
        report_file.add(if_interrupted=f"If the job has reached the head, it goes on. To see: {listing}")
    answer = send(target, request, code)
    job_id, folder = answer["id"], answer["folder"]
    kept = f"Its files are in {folder} on the head. To fetch one: {_how_to_fetch(job_id)}"
    hint = f"Job {job_id} is submitted.\n{_how_to_follow(job_id)}"
    values = {"id": job_id, "folder": folder}
    if target.settings["detach"]:
        return Outcome([hint, kept], values=values)
    if stream and hints.by_rayfleet():
        target.action.say(f"Job {job_id} is submitted. Ctrl-C leaves it running.\n")
    elif stream:
        target.action.say(f"{hint}\nCtrl-C leaves it running.\n")
    return _follow(target, values, stream, kept)


def _follow(target: Target, values: Mapping[str, str], stream: bool, *notes: str) -> Outcome:
    pieces: list[str] = []
    show = target.action.say if stream else pieces.append
    goes_on = f"Job {values['id']} goes on without this command.\n{_how_to_follow(values['id'])}"
    report_file.add(**values, if_interrupted=goes_on)
    job = target.action.follow(show, lambda position: target.on_head(jobs.follow, values["id"], position))
    report_file.add(status=job["status"], exit_code=job["exit_code"], if_interrupted=None)
    failed = job["status"] != "SUCCEEDED"
    end = f"Job {job['id']} {job['status']}" + (f": {job['message']}" if failed else "")
    # The first line of a failure is shown as its cause.
    closing = [end, *notes] if failed and hints.by_rayfleet() else [*notes, end]
    return Outcome([*"".join(pieces).expandtabs().splitlines(), *closing], failed, {**values, "id": job["id"]})


def _stop(target: Target, job_id: str) -> Outcome:
    job = target.on_head(jobs.stop, job_id)
    stopped = "stopped; Ray lists it as " if target.changes.diff and not target.check else ""
    return Outcome([f"Job {job['id']} is {stopped}{job['status']}"], values={"id": job["id"]})


def _clear(target: Target, job_id: str | None) -> Outcome:
    answer = target.on_head(jobs.clear, job_id)
    done = Cleared(*(answer[key] for key in Cleared._fields))
    return Outcome([outputs.cleared(done, job_id, target.check)])
