"""The cluster file for Slurm. Each key of `Request` is also the variable `ray_slurm_KEY`."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from typing import Any

from .._cloud.spec import VARIABLES
from .._core import values
from .._core.schema import Count, Kind, ListOf, Name, Size, Spec, Text, setting
from .._core.values import InputError, refuse
from .commands import seconds_of

LOGIN = r"(?:(\w[\w.@\\-]*)@)?(\w[\w.-]*)(?::([0-9]{1,5}))?"
_UNITS = {"m": 1, "h": 60, "d": 1440}
# sbatch's options that a key sets, and those that would break the job.
_KEYS = {
    **{name: name for name in ("partition", "account", "qos", "nodes", "time")},
    **{"mem": "memory", "cpus-per-task": "cpus", "signal": "notice_seconds", "job-name": "name"},
    **{"requeue": "requeues", "no-requeue": "requeues"},
}
_OURS = (
    *("wrap", "array", "output", "error", "input", "open-mode", "chdir", "parsable", "test-only", "wait", "clusters"),
    *("batch", "help", "usage", "version", "quiet", "ntasks", "ntasks-per-node", "tasks-per-node", "ntasks-per-gpu"),
)


class Duration(Kind):
    """As Slurm's DAYS-HH:MM:SS."""

    def parse(self, path: str, value: Any) -> str:
        if isinstance(value, (int, float)) and value >= 60:
            raise refuse(
                path, value, "YAML reads 4:00:00 as a number of seconds: put it in quotes, or write it as 4h or 90m"
            )
        text = values.text(path, value).strip()
        short = re.fullmatch(r"([0-9]{1,6})([mhd])", text)
        seconds = int(short[1]) * _UNITS[short[2]] * 60 if short else seconds_of(text)
        if not seconds:
            raise refuse(path, value, "Give a time such as 90m, 4h, 2d, or Slurm's '1-12:00:00'")
        minutes = math.ceil(seconds / 60)
        return f"{minutes // 1440}-{minutes // 60 % 24:02}:{minutes % 60:02}:00"


@dataclass(frozen=True)
class Memory(Size):
    low: int = 512 * 2**20

    def parse(self, path: str, value: Any) -> int:
        # Slurm's own 16G counts in powers of two.
        slurms = re.fullmatch(r"[0-9.]+[KMGT]", str(value))
        return super().parse(path, f"{value}iB" if slurms else value)


class Folder(Text):
    def parse(self, path: str, value: Any) -> str:
        text = super().parse(path, value)
        if len(text.encode()) > 800 or any(len(part.encode()) > 255 for part in text.split("/")):
            raise refuse(path, text, "That is too long. Use up to 800 bytes, and 255 between two slashes")
        return text


@dataclass(frozen=True)
class Option(Text):
    pattern: str = r"--[a-z][a-z0-9-]*(=.*)?"
    fix: str = "Give one long option of sbatch, as --constraint=ib"

    def parse(self, path: str, value: Any) -> str:
        text = super().parse(path, value)
        name = text[2:].partition("=")[0]
        # sbatch takes any start of an option's name.
        for known in sorted((*_KEYS, *_OURS), key=len):
            if known.startswith(name):
                fix = f"Use the key {_KEYS[known]}" if known in _KEYS else f"Remove it: --{known} is not yours to set"
                raise refuse(path, text, fix)
        return text


_WORD = Text(r"\w[\w.,@+-]*", "Give a name that Slurm knows")


@dataclass(frozen=True)
class Request(Spec):
    partition: str | None = setting(_WORD, "The partition, or several with commas. By default Slurm's.")
    account: str | None = setting(_WORD, "The account to charge.")
    qos: str | None = setting(_WORD, "The quality of service.")
    nodes: int = setting(Count(1), "Nodes in all. The first is Ray's head, and runs tasks too.", 1)
    cpus: int | None = setting(Count(1), "CPUs on each node. By default Slurm's, which is often one.")
    memory: int | None = setting(
        Memory(),
        "Memory on each node, as `16GiB`, and 2 GiB at least. By default Slurm's, or 4 GiB if that is less than 2.",
    )
    gpus: str | None = setting(
        Text(r"([\w.-]+:)?[0-9]{1,4}", "Give a number, or a type and a number, such as a100:2"),
        "GPUs on each node, as `2` or `a100:2`.",
    )
    time: str | None = setting(Duration(), "The time limit, as `4h` or `'1-12:00:00'`. By default the partition's.")
    modules: tuple[str, ...] = setting(
        ListOf(Text(r"\w[\w./+@:~=-]*( +\w[\w./+@:~=-]*)*", "Give a module's name, such as cuda/12.4")),
        "What the job gives to `module load`, in order.",
        [],
    )
    options: tuple[str, ...] = setting(ListOf(Option()), "More options for sbatch, as `--constraint=ib`.", [])
    dir: str = setting(
        Folder(r"(~(?=/|$)|/)[\w./@+=,:-]*", "Start with / or ~/, and use no spaces, quotes, $ or %"),
        "A folder that the login node and all compute nodes share. The cluster's files go into `NAME` below it.",
        "~/.rayfleet-slurm",
    )
    scratch: str | None = setting(
        Folder(r"[/~$].*", "Give a path that starts with /, ~ or a $VARIABLE of the job"),
        "Where Ray keeps its logs and spilled objects on each node. By default `$SLURM_TMPDIR`, `$TMPDIR` or `/tmp`.",
    )
    notice_seconds: int | None = setting(
        Count(10), "How long before the time limit code gets its notice. By default 120, or half of a shorter limit."
    )
    requeues: int | None = setting(
        Count(0), "How often the job may start again. By default 3 with `ray_entrypoint`, and 0 without."
    )
    wait_minutes: int = setting(Count(1), "How long a run waits in the queue. The job stays queued after that.", 60)


@dataclass(frozen=True)
class SlurmCluster(Request):
    name: str = setting(Name(), "Names the cluster, its job and its folder.", "ray")
    login: str = setting(
        Text(LOGIN, "Give HOST, USER@HOST or USER@HOST:PORT"),
        "the login node as [USER@]HOST[:PORT], or localhost when Ansible runs there.",
        required=True,
    )
    vars: dict[str, Any] = setting(VARIABLES, "Variables for the cluster.", {})

    def check(self, path: str) -> None:
        if self.vars.get("ray_cluster_name", self.name) != self.name:
            raise refuse("vars.ray_cluster_name", self.vars["ray_cluster_name"], "Remove it: the key name sets it")
        for name in self.vars:
            if name.startswith("ray_slurm_"):
                raise InputError(f"vars.{name} is set. In a cluster file, use the key {name[len('ray_slurm_') :]}.")
