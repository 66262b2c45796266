"""On the login node: checks a request, builds the environment, submits the job, and removes it."""

from __future__ import annotations

import math
import os
import secrets
import shlex
import shutil
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .._core.settings import LayoutSettings, Settings, SlurmSettings
from .._core.values import nearest
from .._env import activation, ensure, env, existing_env, job_packages, setup, wheels
from .._launcher import processes
from .._ray import guard, job_folders
from .._ray.guard import Disruption
from .._runs import service as runs
from .._sharing import turns
from .._system import programs, proxy
from .._system.changes import Changes
from .._system.layout import Layout, is_plain
from .._system.system import HostError, tail
from . import commands, memory, script, view
from .store import Run, Store

Data = Mapping[str, Any]
_CANCEL_SECONDS = 300


def _require_plain(what: str, path: Path | str) -> None:
    if not is_plain(path) or "%" in str(path):
        raise HostError(f"{what} is {str(path)!r}, which Ray or Slurm would misread. Use no spaces, quotes, $ or %.")


def _exceeded_limit(partition: commands.Partition, settings: SlurmSettings) -> str:
    time, nodes, allows = settings["slurm_time"], settings["slurm_nodes"], f"the partition {partition.name} allows"
    if (commands.seconds_of(time or "") or 0) > (commands.seconds_of(partition.time) or math.inf):
        return (
            f"time is {time!r}, and {allows} {partition.time} (PartitionTimeLimit). Let the job run in shorter slices"
        )
    bounds = [int(word) if word.isdigit() else math.inf for word in partition.nodes.split("-")]
    if bounds[0] != math.inf and not bounds[0] <= nodes <= bounds[-1]:
        return f"nodes is {nodes}, and {allows} {partition.nodes} (PartitionNodeLimit). Change it"
    return ""


def _ask_slurm(settings: SlurmSettings) -> None:
    """Slurm's verdict on the request, with no job queued."""
    done = commands.call(["sbatch", "--test-only", *script.options(settings)], stdin="#!/bin/sh\n")
    known = commands.partitions()
    names = [partition.name for partition in known]
    asked = settings["slurm_partition"].split(",") if settings["slurm_partition"] else []
    if done.returncode:
        hint = "Change the request, or the partition." if known else "Run again once `sinfo` works."
        if unknown := [name for name in asked if names and name not in names]:
            near = nearest(unknown[0], names)
            hint = f"partition is {unknown[0]!r}. " + (f"Did you mean {near}? " if near else "")
            hint += f"There are: {', '.join(names)}."
        raise HostError(f"Slurm refuses `{shlex.join(script.request(settings))}`:\n{tail(done.stderr)}\n{hint}")
    # Most sites accept such a job and never start it. A QOS may lift the limits.
    chosen = [each for each in known if (each.name in asked if asked else each.is_default)]
    problems = [_exceeded_limit(partition, settings) for partition in chosen]
    if problems and all(problems) and not settings["slurm_qos"]:
        raise HostError(f"{problems[0]}, or name a qos that lifts the limit.")


def _protect(settings: Settings, change: str) -> list[str]:
    disruption = Disruption(change)
    return guard.decide(disruption, view.running_work(settings, disruption), settings["force"])


def _is_current(store: Store, wanted: Data, settings: Settings) -> bool:
    """Whether the latest job is what is wanted: queued, running, or done with its entrypoint."""
    run, force = store.latest(), settings["force"]
    if not run:
        return False
    job = run.job()
    before = run.request().get("wanted", {})
    differing = sorted(name for name, mark in wanted.items() if before.get(name, mark) != mark)
    state = run.state()
    if state.get("phase") == "ended" or not (job and job.active):
        # `run` has looked for an ended job by itself, and comes here only for a new one.
        is_done = state.get("finished") and state["exit_code"] == 0 and "run" not in wanted
        return bool(is_done and not differing and not force)
    if differing and not force:
        _protect(settings, "This change cancels the Slurm job")
        raise HostError(
            f"Job {job.id} is {job.state} with another {', '.join(differing)}, and a job cannot be changed. "
            "To cancel it and queue a new one, run again with -e ray_force=true."
        )
    return not differing


def check(settings: Settings, wanted: Data, always: bool = False) -> dict[str, Any]:
    """Changes nothing. `wanted` has a fingerprint of each setting that shapes the job."""
    commands.locate()
    store = Store(settings)
    _require_plain("The cluster's folder", store.root)
    store.require_free()
    if not always and _is_current(store, wanted, settings):
        return {"is_current": True}
    _ask_slurm(memory.with_enough(settings))
    wheel_dir = settings["wheel_dir"] or ""
    found: dict[str, Any] = {
        "is_current": False,
        "host": env.this_host(),
        "lock": None,
        "has_job": bool(store.latest()),
        "has_wheels": os.path.isabs(wheel_dir) and os.path.isdir(wheel_dir),
    }
    if settings["env_path"]:
        _require_plain(existing_env.setting_of(settings), env.python_of(Layout(settings), settings) or "")
        found["given_env"] = existing_env.summary(settings)
    return found


def check_in_turn(settings: Settings, wanted: Data, turn: turns.Turn | None) -> dict[str, Any]:
    """`check`, for a run that may go on to submit a job."""
    with turns.taking(turns.Place.on_login_node(settings), turn) as taken:
        return {**check(settings, wanted), **taken}


def prepare(
    settings: Settings,
    changes: Changes,
    ray: str,
    variables: Data,
    archive: str | None,
    index_url: str | None,
    conda_channel: str | None,
) -> dict[str, Any]:
    """`archive` holds the controller's wheel folder."""
    commands.locate()
    store = Store(settings)
    if not store.record():
        if not changes.check:
            # Its parents may be a whole group's, and the setgid bit may decide whose quota counts.
            store.root.mkdir(0o700, parents=True, exist_ok=True)
            store.root.chmod(store.root.stat().st_mode & 0o7700)
        with changes.lock(store.root, 0o700):
            store.note(changes, **store.record())
    if archive:
        wheels.unpack(settings, archive, changes)
    lock = ensure.resolve(settings, [env.this_host()], changes, index_url, conda_channel)["lock"]
    python = ensure.install(settings, lock, ray, changes, index_url, conda_channel)["python"]
    if settings["setup_commands"]:
        setup.run_pending(settings, variables, changes, python, index_url)
    return {"python": python}


def _cancel(run: Run | None, changes: Changes) -> str | None:
    """Return the job's number once it is gone, if it was there."""
    job = run and run.job()
    if not job or not job.active:
        return None
    if changes.note(f"cancel job {job.id}"):
        refusal = commands.call(["scancel", job.id]).stderr
        began = time.monotonic()
        while (left := commands.find(job.folder)) and left.active:
            if (waited := time.monotonic() - began) > (10 if refusal else _CANCEL_SECONDS):
                raise HostError(f"Job {job.id} is still {left.state} after scancel. Run again later.\n{refusal}")
            if left.restarts > job.restarts:
                # It was between two slices, and has requeued itself.
                job, refusal = left, commands.call(["scancel", job.id]).stderr
            time.sleep(min(0.3 + waited / 10, 5))
    return job.id


def cancel(settings: LayoutSettings, changes: Changes) -> None:
    commands.locate()
    _cancel(Store(settings).latest(), changes)


def _write_run(run: Run, request: Data, variables: Data, token: str, program: Data, archive: str | None) -> None:
    files = programs.files_of(program, "rayfleet._slurm.program")
    files["rayfleet/_launcher/ray_bootstrap_config.yaml"] = "{}\n"
    run.folder.mkdir(0o700, parents=True)
    for name, text in files.items():
        (run.program / name).parent.mkdir(parents=True, exist_ok=True)
        (run.program / name).write_text(text, "utf-8")
    if archive:
        shutil.copyfile(archive, run.archive)
    enter = shlex.join([request["python"], "-IS", str(run.program), "enter"])
    Changes().write(run.shell, f'#!/bin/sh\nexec {enter} "$*"\n', 0o700)
    Changes().write(run.config / "token", token, 0o600, show=False)
    run.write("config/variables.json", {"variables": variables})
    run.write("request.json", request)


def submit(
    settings: Settings,
    changes: Changes,
    wanted: Data,
    python: str,
    variables: Data,
    token: str | None,
    program: Data,
    index_url: str | None,
    entry: Data | None,
    archive: str | None,
    order: Data | None = None,
) -> dict[str, Any]:
    """`program` has the job's sources, `entry` is for Ray's Jobs API, and `archive` holds its working directory.

    `order` is what run_view.py needs to know of a job that `run` submits.
    """
    commands.locate()
    # Slurm would store it with the job's variables.
    proxy.drop(variables)
    store = Store(settings)
    with changes.lock(store.root, 0o700):
        if not changes.check and not os.path.exists(python):
            raise HostError("`down` has removed the cluster's environment while this run prepared it. Run again.")
        # Another run may have submitted it while this one built the environment.
        if _is_current(store, wanted, settings):
            return {}
        settings = memory.with_enough(settings)
        _cancel(store.latest(), changes)
        run = Run(store.runs / f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{secrets.token_hex(3)}")
        words = ["sbatch", "--parsable", f"--chdir={run.folder}", f"--output={run.log('%j')}", "--open-mode=append"]
        words += [f"--error={run.log('%j')}", *script.options(settings)]
        text = script.text(settings, python, str(run.folder))
        if not changes.note(f"{shlex.join(words)} <<EOF\n{text}EOF"):
            return {}
        storage = settings["storage_path"] or str(store.checkpoints)
        for folder in (store.logs, *([] if "://" in storage else [Path(storage)])):
            folder.mkdir(parents=True, exist_ok=True)
        request = {"settings": {**settings, "storage_path": storage}, "python": python, "wanted": wanted}
        variables = {**activation.variables(settings, python), **variables}
        token = token or secrets.token_hex(32)
        _write_run(run, {**request, "entry": entry, "run": order}, variables, token, program, archive)
        files = job_packages.texts(Layout(settings), settings, index_url)
        Changes().write_private(run.config, files)
        # Before sbatch, so that the job is found even if its answer never arrives.
        store.note(changes, run=run.folder.name)
        for old in set(store.runs.iterdir()) - {run.folder}:
            changes.remove(old)
        answer = commands.call(words, f"Slurm refuses `{shlex.join(script.request(settings))}`", text).stdout
        job_id = answer.split()[-1].partition(";")[0]
        store.note(changes, run=run.folder.name, job=job_id)
    return {"job": job_id}


def remove(settings: Settings, changes: Changes) -> dict[str, Any]:
    """Only what we made goes, by its name. The jobs' output, their results and the checkpoints stay."""
    commands.locate()
    store, layout = Store(settings), Layout(settings)
    if not store.record():
        return {"cancelled": None, "kept": [], "notes": [], "found": False}
    made = (store.runs, layout.config, layout.envs, layout.cache, layout.wheels)
    with changes.lock(store.root, 0o700, if_full=True):
        notes = _protect(settings, guard.REMOVAL)
        cancelled = _cancel(store.latest(), changes)
        if not changes.check:
            processes.kill_all(str(layout.envs))
        runs.remove(layout, changes)
        has_results = job_folders.close(layout, changes)
        for path in made:
            changes.remove(path)
        store.note(changes)
    changes.remove_if_empty(store.logs, store.checkpoints)
    ours = {store.mark.name, ".lock", *(path.name for path in made)}
    ours |= set() if has_results else {layout.jobs.name}
    kept = sorted(str(path) for path in store.root.iterdir() if path.name not in ours)
    kept += [left.path for left in changes.left]
    if not kept and not changes.check:
        changes.remove(store.root)
    return {"cancelled": cancelled, "kept": kept, "notes": notes, "found": bool(changes.diff)}
