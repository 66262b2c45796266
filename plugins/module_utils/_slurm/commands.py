"""Slurm's own commands, and what their answers mean."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from typing import Any, NamedTuple

from .._system.system import HostError, run

_FIELDS = ("JobID", "State", "RestartCnt", "StartTime", "EndTime", "PreemptTime", "NodeList", "Reason", "WorkDir")
_ENDED = (
    *("COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "NODE_FAIL", "PREEMPTED"),
    *("BOOT_FAIL", "DEADLINE", "OUT_OF_MEMORY", "REVOKED"),
)
# Reasons that no amount of waiting changes. PartitionNodeLimit is also given while nodes are drained.
_HOPELESS = re.compile(
    r"Partition(TimeLimit|Config)|BadConstraints|Invalid(Account|QOS)|(Account|QOS)NotAllowed"
    r"|DependencyNeverSatisfied|MaxMemPerLimit|(QOS|Assoc)(Max\w*Per(Job|Node)(Limit)?|Min\w+)"
)
# Slurm holds a job whose prolog or launch has failed, with a reason such as "launch failed requeued held".
_HELD_BY_SLURM = re.compile(r"JobHoldMaxRequeue|.*requeued[ _](held|in[ _]held[ _]state)")
_HELD_ON_PURPOSE = ("JobHeldUser", "JobHeldAdmin")


class Job(NamedTuple):
    id: str
    state: str
    restarts: int
    start: int | None
    end: int | None
    preempted: int | None
    nodes: str
    reason: str
    folder: str

    @property
    def active(self) -> bool:
        return self.state not in _ENDED

    @property
    def hopeless(self) -> bool:
        return self.state == "PENDING" and bool(_HOPELESS.fullmatch(self.reason))

    @property
    def held(self) -> bool:
        """Whether it waits for `scontrol release`. A hold before the first start may be a site's routine, or --hold."""
        is_held = _HELD_BY_SLURM.fullmatch(self.reason) or (self.restarts and self.reason in _HELD_ON_PURPOSE)
        return self.state in ("PENDING", "REQUEUE_HOLD") and bool(is_held)


class Partition(NamedTuple):
    name: str
    is_default: bool
    time: str
    # As `1-64` or `1-infinite`.
    nodes: str


def seconds_of(text: str) -> int | None:
    """A time limit in any of sbatch's forms."""
    found = re.fullmatch(r"(?:([0-9]{1,4})-)?([0-9]{1,7}(?::[0-9]{1,2}){0,2})", text)
    if not found:
        return None
    parts = [int(part) for part in found[2].split(":")]
    units = (3600, 60, 1) if found[1] or len(parts) == 3 else (60, 1)
    return int(found[1] or 0) * 86400 + sum(part * unit for part, unit in zip(parts, units))


def locate() -> None:
    """Many sites put Slurm on the PATH only in a login shell."""
    if not shutil.which("sbatch"):
        shown = run(["bash", "-lc", r'printf "\0PATH=%s\0SLURM_CONF=%s\0" "$PATH" "$SLURM_CONF"'], timeout=60).stdout
        pairs = (entry.partition("=") for entry in shown.split("\0")[1:3])
        os.environ.update({name: value for name, _, value in pairs if value})
    if not shutil.which("sbatch"):
        raise HostError("This host has no sbatch, not even in a login shell. Name a Slurm cluster's login node.")


def call(words: Sequence[Any], failure: str | None = None, stdin: str = "") -> subprocess.CompletedProcess[str]:
    # A filter in the user's profile would hide our job, and we would submit a second one.
    env = {name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SCANCEL_", "SINFO_"))}
    if words[0] == "squeue":
        env["SLURM_TIME_FORMAT"] = "%s"
    return run(words, failure, env=env, clean=True, stdin=stdin, timeout=120)


def parse_jobs(text: str) -> list[Job]:
    jobs = []
    for row in (line.split("|", len(_FIELDS) - 1) for line in text.splitlines()):
        if len(row) == len(_FIELDS) and row[2].isdigit():
            start, end, preempted = (int(word) if word.isdigit() else None for word in row[3:6])
            jobs.append(Job(row[0], row[1], int(row[2]), start, end, preempted, row[6], row[7], row[8][:-1]))
    return jobs


def find(folder: str) -> Job | None:
    """The job that was submitted in this folder. Its number proves nothing, since Slurm uses numbers again."""
    columns = ",".join(f"{field}:|" for field in _FIELDS)
    words = ["squeue", "--noheader", "--all", "--states=all", f"--user={os.getuid()}", f"--Format={columns}"]
    jobs = parse_jobs(call(words, "Slurm does not list the jobs").stdout)
    return next((job for job in jobs if job.folder == folder), None)


def partitions() -> list[Partition]:
    rows = map(str.split, call(["sinfo", "--noheader", "--all", "--format=%P %l %s"]).stdout.splitlines())
    return [Partition(row[0].rstrip("*"), row[0].endswith("*"), *row[1:]) for row in rows if len(row) == 3]


def configuration() -> dict[str, str]:
    return dict(re.findall(r"(?m)^(\w+) *= *(\S*)", call(["scontrol", "show", "config"]).stdout))


def kill_wait() -> int:
    """The seconds between Slurm's SIGTERM and its SIGKILL."""
    found = configuration().get("KillWait", "")
    return int(found) if found.isdigit() else 30
