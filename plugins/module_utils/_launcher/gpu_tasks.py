"""The proof's tasks, which find out what GPUs a node should have and run cuda.py on each.

The driver sends this module with the tasks, since a node may have older code or none of ours. So it imports no sibling.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

if TYPE_CHECKING:
    from .cuda import Outcome

ROOT = "/"
# For all of a node's GPUs together, and for a fabric manager that is still starting.
SECONDS, FABRIC_SECONDS = 120, 20
# Each process needs some hundred megabytes, and a Slurm job may have little memory.
_AT_ONCE = 4


class Survey(TypedDict):
    # The GPUs to open, as Ray would name them in a task's CUDA_VISIBLE_DEVICES.
    ids: list[str]
    offered: int
    # The NVIDIA cards on the PCI bus.
    cards: int
    in_container: bool


def _read(path: Path) -> str:
    try:
        return path.read_text("ascii").strip()
    except OSError:
        return ""


def _drivers() -> list[str]:
    """The driver of each NVIDIA card that is not passed through to a VM, or `driver` for one that has none."""
    devices = Path(ROOT).glob("sys/bus/pci/devices/*")
    nvidia = [path for path in devices if _read(path / "vendor") == "0x10de"]
    cards = [path for path in nvidia if _read(path / "class")[:4] == "0x03" and not (path / "physfn").exists()]
    names = [(path / "driver").resolve().name for path in cards]
    return [name for name in names if name not in ("vfio-pci", "pci-stub", "pciback")]


def _rays_view() -> tuple[bool, list[str] | None]:
    """Whether Ray takes this node's GPUs for NVIDIA's, and the CUDA_VISIBLE_DEVICES that it was started with."""
    from ray._private import accelerators, worker

    is_nvidia = accelerators.get_accelerator_manager_for_resource("GPU") is accelerators.NvidiaGPUAcceleratorManager
    return is_nvidia, worker.global_worker.original_visible_accelerator_ids.get("GPU")


def survey(offered: int) -> Survey | None:
    """None if the node has nothing for CUDA to open."""
    drivers = _drivers()
    if not offered and "nvidia" not in drivers:
        return None
    folder = os.environ.get("RAYFLEET_NODE")
    node = json.loads(Path(folder, "node.json").read_bytes()) if folder else {}
    mode = node.get("gpus", {}).get("mode", "auto")
    is_nvidia, visible = _rays_view()
    if mode == "ignore" or not is_nvidia:
        return None
    marks = ("run/systemd/container", "run/.containerenv", ".dockerenv")
    in_container = any(Path(ROOT, mark).exists() for mark in marks)
    # Where the launcher waits for every GPU, Ray must have found them all, unless the user or the host has chosen some.
    waits = mode != "auto" or (node.get("user") and ("container" in node or not in_container))
    chosen = visible is not None or any(word.startswith("--num-gpus=") for word in node.get("arguments", ()))
    count = max(offered, drivers.count("nvidia")) if waits and not chosen else offered
    ids = (visible or [str(index) for index in range(count)])[:count]
    return {"ids": ids, "offered": offered, "cards": len(drivers), "in_container": in_container} if ids else None


def _open(program: str, gpu: str, may_use: bool, deadline: float) -> Outcome:
    hung: Outcome = {"state": "hung", "error": f"the driver gives no answer within {SECONDS} s"}
    if time.monotonic() >= deadline:
        return hung
    child = subprocess.Popen(
        [sys.executable, "-IS", "-", json.dumps([may_use, FABRIC_SECONDS])],
        env={**os.environ, "CUDA_VISIBLE_DEVICES": gpu},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
    )
    try:
        output, errors = child.communicate(program, deadline - time.monotonic())
    except subprocess.TimeoutExpired:
        # The child is not waited for, since a process that is stuck in the driver never ends.
        child.kill()
        return hung
    if child.returncode:
        last = "".join(errors.strip().splitlines()[-1:])
        return {"state": "failed", "error": f"the check ends with status {child.returncode} {last}".strip()}
    found: Outcome = json.loads([line for line in output.splitlines() if line.startswith('{"state"')][-1])
    return found


def open_all(program: str, ids: list[str], may_use: bool) -> list[Outcome]:
    """Run `program`, the text of cuda.py, for each GPU. Without `may_use`, it makes no context on any."""
    deadline = time.monotonic() + SECONDS
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        return list(pool.map(lambda gpu: _open(program, gpu, may_use, deadline), ids))
