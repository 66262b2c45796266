"""The cases on a cloud's stand-in. Each trial has a new lab, and so an empty cloud."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

import yaml
from lab import LAPTOP_ADDRESS
from lab.clouds import control

from . import BenchmarkError, cloud_floor, contenders, poller, ray_commands, ray_up_clouds
from .cases import FLOOR, RAY_UP, Case
from .trial import Trial

# The autoscaler would delete VMs that do not join.
_WITHOUT_WORKERS = ("-e", "ray_min_workers=0", "-e", "ray_autoscaler=false")


def cluster_file(trial: Trial, workers: int) -> Path:
    """The lab's example cluster, with one pool of this size."""
    cluster = yaml.safe_load(Path(os.environ["LAB_INVENTORY"]).read_text())
    name, pool = next(iter(cluster["pools"].items()))
    cluster.update(name="ray", pools={name: {**pool, "count": workers}})
    cluster["ssh"]["allowed_cidrs"].append(f"{LAPTOP_ADDRESS}/32")
    return trial.write("bench.rayfleet.yml", yaml.safe_dump(cluster))


def head_pid() -> int | None:
    """The head is the first VM with a public address. On AWS the workers have them too."""
    public = [vm for vm in control.connect().vms() if vm["public_address"]]
    return poller.pid_at({vm["address"] for vm in public[:1] if vm["state"] == "running"})


def launch(case: Case, contender: str, trial: Trial) -> dict[str, float]:
    if contender == FLOOR:
        return cloud_floor.launch(case, trial)
    if contender == RAY_UP:
        command = contenders.ray_up(trial, case.baked, ray_up_clouds.settings(case, trial))
        token_path = ray_commands.TOKEN_PATH
    else:
        command = contenders.rayfleet(trial, cluster_file(trial, case.workers))
        token_path = contenders.OUR_TOKEN_PATH
    joined = poller.await_nodes(command, 1 + case.workers, head_pid, token_path)
    vms = control.connect().vms()
    if len(vms) != len(joined):
        raise BenchmarkError(f"{len(vms)} VMs were made for {len(joined)} nodes")
    requested, first_boot = [vm["requested"] for vm in vms], min(vm["running"] for vm in vms)
    return {
        "alive_s": max(joined.values()) - command.started,
        "exit_s": command.finish(),
        "billed_idle_s": sum(joined[vm["address"]] - vm["running"] for vm in vms),
        "create_spread_s": max(requested) - min(requested),
        "late_creates": sum(moment > first_boot for moment in requested),
    }


def _renews_turn(call: dict[str, Any]) -> bool:
    """These calls come with the seconds that a run takes, whatever it does in them."""
    is_change = call["method"] == "PATCH" or call["path"].endswith("/CreateTags")
    return is_change and "rayfleet-turn" in json.dumps(call["body"])


def up_with_records(trial: Trial, workers: int) -> dict[str, float]:
    """The whole of `up`, twice, around a running head. Records never join, so the proof gives them one second."""
    cloud, inventory = control.connect(), cluster_file(trial, workers)
    cloud.configure(records_only=True)
    cloud.clear_requests()
    up = ("ansible-playbook", "site.yml", "-i", inventory, *_WITHOUT_WORKERS, "-e", "ray_join_timeout=1")
    first = trial.start(*up)
    figures = {"workers": workers, "exit_s": first.finish()}
    figures["writes"] = sum(not _renews_turn(call) for call in cloud.writes())
    figures["calls"] = len(cloud.requests())
    again = trial.start(*up)
    figures.update(rerun_s=again.finish(), controller_cpu_s=first.cpu_seconds, rerun_cpu_s=again.cpu_seconds)
    cloud.clear_requests()
    output = trial.home / "inventory.json"
    listing = trial.start("ansible-inventory", "-i", inventory, "--list", "--output", output)
    figures.update(list_s=listing.finish(), list_calls=len(cloud.requests()))
    listed = len(json.loads(output.read_text())["_meta"]["hostvars"])
    if listed != 1 + workers:
        raise BenchmarkError(f"the inventory lists {listed} of {1 + workers} VMs")
    return {**figures, "controller_memory_mb": max(each.peak_memory_mb for each in (first, again, listing))}


def start_head(trial: Trial) -> None:
    trial.start("ansible-playbook", "site.yml", "-i", cluster_file(trial, 0), *_WITHOUT_WORKERS).finish()


def scale(case: Case, contender: str, trial: Trial) -> dict[str, float]:
    """A contender is a number of workers, of which --workers is the greatest."""
    start_head(trial)
    return up_with_records(trial, min(int(contender), case.workers))
