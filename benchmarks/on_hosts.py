"""The cases on SSH hosts."""

from __future__ import annotations

import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lab import api
from lab.extras import TORCH
from lab.wrapper import host_names

from . import BenchmarkError, contenders, poller, ray_commands
from .cases import FLOOR, NO_CONFIG, OURS, RAY_UP, Case
from .trial import Trial

# sshd then logs each command and file transfer, also those that share a connection.
LOG_SESSIONS = {"/etc/ssh/sshd_config.d/benchmark.conf": "LogLevel VERBOSE\n"}


def fresh_hosts(case: Case) -> list[str]:
    """Their addresses, the head's first."""
    names = host_names(1 + case.workers)
    if "head" in api.hosts():
        api.reset(*names)
    else:
        for name in names:
            api.add(name, baked=case.baked, files=LOG_SESSIONS)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: api.execute(name, "systemctl is-system-running --wait"), names))
    return [api.hosts()[name]["address"] for name in names]


def executions(host: str) -> int:
    return int(api.execute(host, "journalctl --identifier=sshd --output=cat").stdout.count("Starting session:"))


def launcher_memory_mb(host: str) -> float:
    status = api.execute(host, "cat /proc/$(systemctl show --value --property=MainPID ray-ray.service)/status").stdout
    return int(status.split("VmRSS:")[1].split()[0]) * 1024 / 1e6


def cpu_seconds(host: str) -> float:
    """Of all that has run on the host since it booted."""
    group = Path(f"/proc/{api.hosts()[host]['pid']}/cgroup").read_text().split("0::/")[1].partition("/")[0]
    return int(Path("/sys/fs/cgroup", group, "cpu.stat").read_text().split()[1]) / 1e6


def rerun(trial: Trial, with_config: bool) -> float:
    trial.close_connections()
    earlier = len(trial.log.read_text())
    seconds = contenders.rayfleet(trial, os.environ["LAB_INVENTORY"], with_config).finish()
    if re.search(r" changed=[1-9]", trial.log.read_text()[earlier:]):
        raise BenchmarkError("the rerun changed something")
    return seconds


def measure(case: Case, contender: str, trial: Trial) -> dict[str, float]:
    addresses = fresh_hosts(case)
    names = host_names(len(addresses))
    booting = list(map(cpu_seconds, names))
    token_path, packages = ray_commands.TOKEN_PATH, [TORCH] * bool(case.torch_mbits)
    api.limit_mirrors(case.torch_mbits)
    api.count_downloads()
    if contender == FLOOR:
        command = contenders.floor(trial, case.baked, addresses)
    elif contender == RAY_UP:
        provider = {"type": "local", "head_ip": addresses[0], "worker_ips": addresses[1:]}
        command = contenders.ray_up(trial, case.baked, {"provider": provider}, packages)
    else:
        command = contenders.rayfleet(trial, os.environ["LAB_INVENTORY"], contender == OURS, packages)
        token_path = contenders.OUR_TOKEN_PATH
    joined = poller.await_nodes(command, len(addresses), lambda: api.hosts()["head"]["pid"], token_path)
    head_cpu, *workers_cpu = (cpu_seconds(name) - before for name, before in zip(names, booting))
    figures = {"alive_s": max(joined.values()) - command.started, "exit_s": command.finish()}
    figures.update(head_cpu_s=head_cpu, workers_cpu_s=sum(workers_cpu), controller_cpu_s=command.cpu_seconds)
    figures["executions"] = max(map(executions, names[1:]))
    if not case.baked:
        figures["downloads"] = max(api.count_downloads().values())
    if contender in (OURS, NO_CONFIG):
        figures["node_memory_mb"] = max(map(launcher_memory_mb, names))
        if case.baked:
            figures["rerun_s"] = rerun(trial, contender == OURS)
    return figures
