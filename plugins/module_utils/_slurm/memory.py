"""Sees that a job asks for enough memory. Most sites confine a job to it, and the kernel then kills what exceeds it."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

from .._core.settings import Settings
from .._system.system import HostError
from . import commands, script

_MIB = 2**20
# The least that holds Ray's head, and what a job gets where the site would give it less than that.
_LEAST, _USUAL = 2 * 2**30, 4 * 2**30
# With one of these, the job's memory does not follow from `cpus` and the site's default.
_OTHER_WAYS = ("--mem-per-", "--excl", "--cpus-per-gpu", "--mincpus")
_VARIABLES = ("SBATCH_MEM_PER_NODE", "SBATCH_MEM_PER_CPU", "SBATCH_MEM_PER_GPU", "SBATCH_EXCLUSIVE")

Fields = Mapping[str, str]


def _default(settings: Settings, site: Fields, partition: Fields) -> int | None:
    """What each node of the job gets in this partition, if that can be told."""
    if partition.get("OverSubscribe") == "EXCLUSIVE" or partition.get("Exclusive") in ("NODE", "TOPO"):
        return None
    has_gpus = any(word.startswith(("--gres", "--gpus")) for word in script.request(settings))
    if has_gpus and any("GPU" in fields.get("JobDefaults", "").upper() for fields in (partition, site)):
        return None
    for fields in (partition, site):
        for key, count in (("DefMemPerNode", 1), ("DefMemPerCPU", settings["slurm_cpus"] or 1)):
            if fields.get(key, "").isdigit():
                return int(fields[key]) * count * _MIB
    return None


def _gets_too_little(settings: Settings) -> bool:
    if any(option.startswith(_OTHER_WAYS) for option in settings["slurm_options"]) or os.environ.keys() & _VARIABLES:
        return False
    site = commands.configuration()
    if "cons_" not in site.get("SelectType", "") or "MEMORY" not in site.get("SelectTypeParameters", "").upper():
        return False
    lines = commands.call(["scontrol", "--all", "--oneliner", "show", "partition"]).stdout.splitlines()
    known = [dict(re.findall(r"(\w+)=(\S*)", line)) for line in lines]
    if asked := settings["slurm_partition"] or os.environ.get("SBATCH_PARTITION"):
        chosen = [each for each in known if each.get("PartitionName") in asked.split(",")]
    else:
        chosen = [each for each in known if each.get("Default") == "YES"]
    return bool(chosen) and all(0 < (_default(settings, site, each) or 0) < _LEAST for each in chosen)


def with_enough(settings: Settings) -> Settings:
    """The settings from which a new job's request is made."""
    given = settings["slurm_memory"]
    if given and given < _LEAST:
        raise HostError(
            f"memory is {given // _MIB} MiB, in which Ray's head leaves no room for work. "
            f"Ask for {_LEAST // 2**30}GiB at least."
        )
    return {**settings, "slurm_memory": _USUAL} if not given and _gets_too_little(settings) else settings
