"""What goes to sbatch. The options are arguments and not `#SBATCH` lines, so none can become a command."""

from __future__ import annotations

import math
import shlex
from collections.abc import Sequence

from .._core.settings import SlurmSettings, by_name


def request(settings: SlurmSettings) -> list[str]:
    """The options that say what the user wants."""
    memory, gpus = settings["slurm_memory"], settings["slurm_gpus"]
    named = {
        **{name: by_name(settings)[f"slurm_{name}"] for name in ("partition", "account", "qos", "nodes", "time")},
        "cpus-per-task": settings["slurm_cpus"],
        "mem": memory and f"{math.ceil(memory / 2**20)}M",
        "gres": f"gpu:{gpus}" if gpus and int(gpus.rpartition(":")[2]) else None,
    }
    extra = list(settings["slurm_options"])
    # sbatch keeps only the last --gres.
    for option in [option for option in extra if named["gres"] and option.startswith("--gres=")]:
        named["gres"] += "," + option.partition("=")[2]
        extra.remove(option)
    return [*(f"--{name}={value}" for name, value in named.items() if value), *extra]


def options(settings: SlurmSettings) -> list[str]:
    requeue = "--requeue" if settings["slurm_requeues"] else "--no-requeue"
    return [f"--job-name=ray-{settings['cluster_name']}", "--ntasks-per-node=1", requeue, *request(settings)]


def with_modules(settings: SlurmSettings, command: Sequence[str]) -> str:
    """Lines for a login shell, since that is where sites define `module`."""
    loads = [f"module load {shlex.join(line.split())} || exit\n" for line in settings["slurm_modules"]]
    return f"{''.join(loads)}exec {shlex.join(command)}\n"


def text(settings: SlurmSettings, python: str, folder: str) -> str:
    advice = (
        f"rayfleet: this node cannot run {python}. Put it on a shared file system, and if compute nodes lack the "
        "login node's Python, set ray_conda_packages."
    )
    guard = f"test -x {shlex.quote(python)} || {{ echo {shlex.quote(advice)}; exit 1; }}\n"
    return f"#!/bin/bash -l\n{guard}" + with_modules(settings, [python, "-IS", f"{folder}/program", "job"])
