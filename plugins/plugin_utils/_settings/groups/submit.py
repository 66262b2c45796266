"""A job."""

from __future__ import annotations

from functools import partial

from ....module_utils._core import values
from .. import checks
from ..definition import Group, Setting

SETTINGS = (
    Setting(
        "ray_entrypoint",
        checks.entrypoint,
        "The job's command line.",
        secret=True,
        commands=("submit",),
        with_scheduler=("up",),
    ),
    Setting(
        "ray_working_dir",
        values.text,
        "A folder on the controller, sent along as the job's working directory.",
        type="path",
        per_run=True,
        commands=("submit",),
        with_scheduler=("up",),
    ),
    Setting(
        "ray_runtime_env",
        checks.runtime_env,
        "The job's runtime environment, as Ray defines it.",
        {},
        "dict",
        True,
        commands=("submit",),
        with_scheduler=("up",),
    ),
    Setting(
        "ray_detach",
        values.flag,
        "Return as soon as the job is submitted.",
        False,
        "bool",
        per_run=True,
        commands=("submit",),
        with_scheduler=("up",),
    ),
    Setting(
        "ray_job_action",
        partial(values.choice, choices=("run", "list", "follow", "stop", "clear")),
        "`run` a job, `list` the jobs, `follow` or `stop` the job `ray_job_id`, or `clear` the folders of ended jobs.",
        "run",
        per_run=True,
        commands=("submit",),
    ),
    Setting(
        "ray_job_id",
        values.text,
        "The job to follow, stop, clear or pull files from, or a name for a new one.",
        per_run=True,
        commands=("submit", "sync"),
        with_scheduler=("up",),
    ),
    Setting(
        "ray_outputs_dir",
        values.text,
        "Where results are fetched to before the head's disk is deleted. By default `~/rayfleet-outputs/NAME`.",
        type="path",
        per_run=True,
        commands=("up", "down"),
    ),
    Setting(
        "ray_outputs_limit",
        values.size,
        "The most that is fetched to `ray_outputs_dir`. With more on the head, its deletion is refused.",
        "1GiB",
        "raw",
        per_run=True,
        commands=("up", "down"),
    ),
)

GROUP = Group("`submit`", 70, SETTINGS, record="JobSettings")
