"""`up` and `down` on Slurm: submit the job and wait for it, or cancel it."""

from __future__ import annotations

import contextlib
import tempfile
import time
import zipfile
from collections.abc import Iterator, Mapping
from typing import Any, cast

from ansible.utils.display import Display

from ....module_utils._core import values
from ....module_utils._core.values import InputError
from ....module_utils._sharing import turns
from ....module_utils._slurm import submission, view
from ....module_utils._system.records import Probe
from ..._ansible import host_code, own_turn, parent_watch
from ..._commands import job_request
from ..._commands.target import Outcome
from ..._planning import cluster_plan
from ..._progress import updates
from ..._settings import conda_file
from ..._transfer import wheel_folder
from ..._transfer.working_dir import WorkingDir
from . import formatting
from . import settings as slurm_settings
from .target import SlurmTarget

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


def _prepare(target: SlurmTarget, found: Probe, variables: dict[str, str]) -> str:
    """Build the environment, and return its interpreter."""
    settings, sent = target.settings, None
    ray = cluster_plan.environment(None, {target.host: settings}, {target.host: found}, None)["ray"]
    for warning in conda_file.warnings(settings["conda_file"]):
        Display().warning(warning)
    if settings["wheel_dir"] and not found["has_wheels"]:
        sent = wheel_folder.upload(target.action, settings["wheel_dir"], "the login node")
    if not settings["env_path"] and not target.check:
        target.action.say("Slurm accepts the request. Preparing the environment on the shared file system.\n")
    index_url, channel = (target.given.get(name) or None for name in ("ray_pip_index_url", "ray_conda_channel"))
    built = target.ask(submission.prepare, settings, target.changes, ray, variables, sent, index_url, channel)
    return str(built["python"])


@contextlib.contextmanager
def ending_turn() -> Iterator[None]:
    try:
        yield
    finally:
        own_turn.end(wait=True)


def submit(
    target: SlurmTarget,
    entry: Mapping[str, Any] | None,
    packed: WorkingDir | None,
    order: Mapping[str, Any] | None = None,
) -> bool:
    """False if the job that is wanted is there already. Only `run` has an `order`. It takes the turn."""
    given, settings = target.given, target.settings
    variables = values.variables("ray_env_vars", given.get("ray_env_vars"))
    with tempfile.NamedTemporaryFile(suffix=".zip") as archive:
        if packed:
            packed.pack(archive.name)
        files = _contents(archive.name) if packed else settings["working_dir"] if entry else None
        wanted = slurm_settings.wanted(given, settings, files) | ({"run": order["job"]} if order else {})
        turn = None if target.check else own_turn.for_command("run" if order else "up", wanted)
        found = own_turn.keep_on_head(target.action, turn, target.ask(submission.check_in_turn, settings, wanted, turn))
        if found["is_current"]:
            return False
        python = _prepare(target, cast(Probe, found), variables)
        target.ask(
            submission.submit,
            settings,
            target.changes,
            wanted=wanted,
            python=python,
            variables=variables,
            token=(given.get("ray_auth_token") or "").strip(),
            program=host_code.closure(*_PROGRAM),
            index_url=given.get("ray_pip_index_url") or None,
            entry=entry,
            archive=target.action.send(archive.name) if packed and not target.check else None,
            order=order,
        )
    return True


def _save(target: SlurmTarget, job: dict[str, Any]) -> None:
    status = formatting.status(job)
    target.cache.write_status(status.nodes, **status.stored)
    target.save_token(job)


def await_start(target: SlurmTarget, submitted: bool, detach: bool) -> dict[str, Any]:
    """Show Slurm's reason whenever it changes, until the cluster is up or will not be."""
    minutes = target.settings["slurm_wait_minutes"]
    deadline = time.monotonic() + minutes * 60
    job, shown, since = target.ask(view.read, target.settings), None, 0.0
    while job["phase"] in ("queued", "starting") and parent_watch.playbook_is_running():
        _save(target, job)
        if job["held"] and not target.check:
            raise InputError(formatting.summary(job))
        if job["hopeless"] and not target.check:
            if not submitted or job["slurm"]["restarts"]:
                raise InputError(f"{formatting.summary(job)} It will not start as it is, and stays queued until down.")
            target.ask(submission.cancel, target.settings, target.changes)
            raise InputError(f"{formatting.summary(job)} It would never start, and was cancelled. Change the request.")
        if detach or target.check:
            break
        if job["phase"] == "queued" and time.monotonic() > deadline:
            raise InputError(
                f"{formatting.summary(job)} It has not started within {minutes} minutes (wait_minutes), and stays "
                "in the queue. Run again to go on waiting, or run down to cancel it."
            )
        if job["progress"] != shown:
            updates.waiting(formatting.summary(job), target.action.say)
            shown, since = job["progress"], time.monotonic()
        if job["phase"] == "starting" and time.monotonic() - since > target.settings["start_timeout"] + _PROOF_SECONDS:
            raise InputError(
                f"{formatting.summary(job)} It seems to hang, as in a profile or a module. See {job['log']}."
            )
        job = target.ask(view.read, target.settings, known=shown, seconds=_CALL_SECONDS)
    return job


def _require_token(target: SlurmTarget, job: dict[str, Any]) -> None:
    """A job that this run found running is checked again, and does not stay open."""
    found = target.ask(view.check_token, target.settings)
    if found["open"] and not target.check:
        target.ask(submission.cancel, target.settings, target.changes)
        raise InputError(f"Job {job['id']} was cancelled, since anybody could run code in it. {found['problem']}")
    if found["problem"]:
        raise InputError(found["problem"])


def up(target: SlurmTarget) -> Outcome:
    given, entry, packed = target.given, None, None
    if given.get("ray_entrypoint"):
        entry, packed = job_request.build(
            target.settings,
            given["ray_entrypoint"],
            given.get("ray_runtime_env"),
            given.get("ray_job_secrets"),
            target.action.vars,
        )
    with ending_turn():
        submitted = submit(target, entry, packed)
        if submitted and target.check:
            return Outcome(["Slurm accepts the request. A job would be submitted."])
        job = await_start(target, submitted, target.settings["detach"])
        _save(target, job)
        if job["members"] and not submitted:
            _require_token(target, job)
    if job["has_entry"] and job["members"] and not target.settings["detach"] and not target.check:
        target.action.say(f"{formatting.summary(job)} Ctrl-C leaves it running.\n")
        job = dict(target.follow_job())
        _save(target, {**job, "nodes": [], "problem": ""})
        return Outcome([formatting.summary(job)], failed=formatting.has_failed(job), values={"job": job["id"]})
    lines = formatting.describe(job)
    if job["phase"] == "ended" and not submitted:
        lines.append("To run it again, add -e ray_force=true.")
    elif job["members"]:
        lines.append(f"Every node has run a task on Ray {job['ray']}: {job['answer']}")
        lines += job["gpu_notes"]
        lines.append("For the dashboard and a shell, run the playbook connect.")
    if job["has_entry"] and job["phase"] != "ended":
        lines.append("To follow the entrypoint to its end, run again without ray_detach.")
    is_whole = job["phase"] != "ready" or job["has_entry"] or all(n["state"] == "alive" for n in formatting.nodes(job))
    return Outcome(lines, failed=formatting.has_failed(job) or not is_whole, values={"job": job["id"]})


def down(target: SlurmTarget) -> Outcome:
    with ending_turn():
        if not target.check:
            turn = own_turn.for_removal("down", target.settings["force"])
            own_turn.keep_on_head(target.action, turn, target.ask(turns.take_on_login_node, target.settings, turn))
        removed = target.ask(submission.remove, target.settings, target.changes)
    target.cache.forget()
    target.changes.diff += target.cache.changes.diff
    verb = "would be" if target.check else "was"
    first = f"Job {removed['cancelled']} {verb} cancelled." if removed["cancelled"] else "No job is queued or running."
    name = target.settings["cluster_name"]
    second = f"{'Would remove' if target.check else 'Removed'} the cluster {name}: its environment, token and settings."
    second = second if removed["found"] else f"There was nothing of the cluster {name} to remove."
    kept = [f"Kept on the login node: {path}" for path in removed["kept"]]
    return Outcome([*removed["notes"], first, second, *kept])
