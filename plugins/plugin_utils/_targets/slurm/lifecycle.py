"""`up` and `down`."""

from __future__ import annotations

import os
import tempfile
import time
import zipfile
from pathlib import Path
from typing import Any, cast

from ....module_utils._core import values
from ....module_utils._core.values import InputError, refuse
from ....module_utils._system.records import Probe
from ..._ansible import host_code
from ..._commands import job_request
from ..._planning import cluster_plan
from ..._transfer import archive as transfer_archive
from . import formatting
from . import settings as slurm_settings
from .login import Login

_PROGRAM = (
    "_slurm.program",
    "_launcher.ray_start",
    "_launcher.driver",
    "_launcher.side_processes",
    "_launcher.fetch_uv",
)
_CALL_SECONDS = 30
_PROOF_SECONDS = 300


def _contents(archive: str) -> list[Any]:
    """Without the files' times, which differ between two clones."""
    with zipfile.ZipFile(archive) as packed:
        return [[entry.filename, entry.CRC] for entry in packed.infolist()]


def _prepare(login: Login, found: Probe, variables: dict[str, str]) -> str:
    """Build the environment, and return its interpreter."""
    settings, sent = login.settings, None
    ray = cluster_plan.environment(None, {login.host: settings}, {login.host: found}, None)["ray"]
    if settings["wheel_dir"] and not found["has_wheels"]:
        folder = Path(settings["wheel_dir"]).expanduser()
        if not folder.is_dir():
            raise refuse("ray_wheel_dir", str(folder), "Give a folder that exists on the login node or the controller")
        with tempfile.NamedTemporaryFile(suffix=".zip") as archive:
            transfer_archive.pack(
                folder, (path.name for path in folder.iterdir() if path.is_file()), archive.name, False
            )
            sent = login.action.send(archive.name)
    if not settings["env_path"] and not login.check:
        login.action.say("Slurm accepts the request. Preparing the environment on the shared file system.\n")
    sources = {"index_url": "ray_pip_index_url", "conda_channel": "ray_conda_channel"}
    given = {option: login.given.get(name) or None for option, name in sources.items()}
    return str(login.ask("prepare", ray=ray, variables=variables, archive=sent, **given)["python"])


def _submit(login: Login) -> bool:
    """False if the job that is wanted is there already."""
    given, settings = login.given, login.settings
    variables = values.variables("ray_env_vars", given.get("ray_env_vars"))
    with tempfile.NamedTemporaryFile(suffix=".zip") as archive:
        entry, packed = None, False
        if given.get("ray_entrypoint"):
            job = {"entrypoint": given["ray_entrypoint"], "runtime_env": given.get("ray_runtime_env")}
            entry, packed = job_request.build({**job, "settings": settings}, login.action.vars, archive.name)
        wanted = slurm_settings.wanted(
            given, settings, _contents(archive.name) if packed else settings["working_dir"] if entry else None
        )
        found = login.ask("check", wanted=wanted)
        if found["standing"]:
            return False
        python = _prepare(login, cast(Probe, found), variables)
        login.ask(
            "submit",
            wanted=wanted,
            python=python,
            variables=variables,
            token=(given.get("ray_auth_token") or "").strip(),
            program=host_code.closure(*_PROGRAM),
            index_url=given.get("ray_pip_index_url") or None,
            entry=entry,
            archive=login.action.send(archive.name) if packed and not login.check else None,
        )
    return True


def _await(login: Login, submitted: bool) -> dict[str, Any]:
    """Show Slurm's reason whenever it changes, until the cluster is up or will not be."""
    minutes, parent = login.settings["slurm_wait_minutes"], os.getppid()
    deadline = time.monotonic() + minutes * 60
    job, told, since = login.ask("look"), None, 0.0
    while job["phase"] in ("queued", "starting") and os.getppid() == parent:
        login.remember(job)
        if job["hopeless"] and not login.check:
            if not submitted or job["slurm"]["restarts"]:
                raise InputError(f"{formatting.summary(job)} It will not start as it is, and stays queued until down.")
            login.ask("cancel")
            raise InputError(f"{formatting.summary(job)} It would never start, and was cancelled. Change the request.")
        if login.settings["detach"] or login.check:
            break
        if job["phase"] == "queued" and time.monotonic() > deadline:
            raise InputError(
                f"{formatting.summary(job)} It has not started within {minutes} minutes (wait_minutes), and stays "
                "in the queue. Run again to go on waiting, or run down to cancel it."
            )
        if job["gist"] != told:
            login.action.say(formatting.summary(job) + "\n")
            told, since = job["gist"], time.monotonic()
        if job["phase"] == "starting" and time.monotonic() - since > login.settings["start_timeout"] + _PROOF_SECONDS:
            raise InputError(
                f"{formatting.summary(job)} It seems to hang, as in a profile or a module. See {job['log']}."
            )
        job = login.ask("look", known=told, seconds=_CALL_SECONDS)
    return job


def _require_token(login: Login, job: dict[str, Any]) -> None:
    """A job that this run found running is checked again, and does not stay open."""
    found = login.ask("token")
    if found["open"] and not login.check:
        login.ask("cancel")
        raise InputError(f"Job {job['id']} was cancelled, since anybody could run code in it. {found['problem']}")
    if found["problem"]:
        raise InputError(found["problem"])


def up(login: Login) -> dict[str, Any]:
    submitted = _submit(login)
    if submitted and login.check:
        return login.result(["Slurm accepts the request. A job would be submitted."])
    job = _await(login, submitted)
    login.remember(job)
    if job["members"] and not submitted:
        _require_token(login, job)
    if job["has_entry"] and job["members"] and not login.settings["detach"] and not login.check:
        login.action.say(f"{formatting.summary(job)} Ctrl-C leaves it running.\n")
        job = login.action.follow(login.action.say, "ray_slurm", settings=login.settings, step="follow")
        login.remember({**job, "nodes": []})
        return login.result([formatting.summary(job)], failed=formatting.has_failed(job), job=job["id"])
    lines = formatting.account(job)
    if job["phase"] == "ended" and not submitted:
        lines.append("To run it again, add -e ray_force=true.")
    elif job["members"]:
        lines.append(f"Every node has run a task on Ray {job['ray']}: {job['answer']}")
        lines.append("For the dashboard and a shell, run the playbook connect.")
    if job["has_entry"] and job["phase"] != "ended":
        lines.append("To follow the entrypoint to its end, run again without ray_detach.")
    is_whole = job["phase"] != "ready" or job["has_entry"] or all(n["state"] == "alive" for n in formatting.nodes(job))
    return login.result(lines, failed=formatting.has_failed(job) or not is_whole, job=job["id"])


def down(login: Login) -> dict[str, Any]:
    removed = login.ask("remove")
    login.cache.forget()
    login.changed |= bool(login.cache.changes.diff)
    login.diff += login.cache.changes.diff
    verb = "would be" if login.check else "was"
    first = f"Job {removed['cancelled']} {verb} cancelled." if removed["cancelled"] else "No job is queued or running."
    name = login.settings["cluster_name"]
    second = f"{'Would remove' if login.check else 'Removed'} the cluster {name}: its environment, token and settings."
    second = second if removed["found"] else f"There was nothing of the cluster {name} to remove."
    kept = [f"Kept on the login node: {path}" for path in removed["kept"]]
    return login.result([*removed["notes"], first, second, *kept])
