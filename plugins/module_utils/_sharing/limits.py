"""Limits a cluster's CPU, memory and GPUs on a shared host."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path

from .._core.settings import NodeSettings, Settings
from .._launcher import gpus
from .._system import units
from .._system.changes import Changes
from .._system.layout import Layout
from .._system.records import Claim
from .._system.system import which
from .._system.units import Unit

CGROUPS = Path("/sys/fs/cgroup")
# The devices that GPU work needs besides the cards. `misc` includes RDMA's connection manager and FUSE.
_DEVICES = (
    *("/dev/char/195:254", "/dev/char/195:255", "char-nvidia-uvm", "char-nvidia-caps*", "char-nvidia-nvlink"),
    *("char-nvidia-nvswitch", "char-nvidia-fs", "char-gdrdrv", "char-infiniband*", "char-misc", "char-drm"),
)


def _quotas(settings: NodeSettings) -> dict[str, object]:
    """The directives for the limits that are set."""
    directives = {
        "CPUQuota": settings["cpu_limit"] and f"{round(settings['cpu_limit'] * 100)}%",
        "MemoryMax": settings["memory_limit"],
        "CPUWeight": settings["priority"],
        "IOWeight": settings["priority"],
    }
    return {key: value for key, value in directives.items() if value}


def _slice(layout: Layout) -> str:
    """A sibling of the other clusters' units, since weights count among siblings. A hyphen would nest it."""
    return f"{'system' if layout.systemd else 'app'}-ray_{layout.name.replace('-', '_')}.slice"


def _driver_info(card: str, pattern: str) -> str:
    """A value from the page that NVIDIA's driver has for a card in /proc."""
    found = re.search(pattern, gpus.read(f"proc/driver/nvidia/gpus/{card}/information"))
    return found[1] if found else ""


def _allowed_devices(claim: Claim) -> list[str]:
    minors = [_driver_info(card, r"Device Minor:\s*(\d+)") or claim["cards"].index(card) for card in claim["gpus"]]
    return [f"{device} rwm" for device in (*_DEVICES, *(f"/dev/char/195:{minor}" for minor in minors))]


def _restricts_devices(layout: Layout, settings: Settings) -> bool:
    possible = layout.systemd and not settings["container_image"]
    return bool(possible and settings["gpu_limit"] is not None and gpus.devices())


def confine(unit: Unit, layout: Layout, settings: Settings, claim: Claim) -> None:
    """Add the limits to the node's unit. Its slice has the same ones, which then hold JupyterLab and Redis too."""
    directives = _quotas(settings)
    if _restricts_devices(layout, settings):
        directives.update(DevicePolicy="closed", DeviceAllow=_allowed_devices(claim))
        # systemd looks up a class of devices only once, when the unit starts.
        unit.wants("modprobe@nvidia_uvm.service")
    if directives:
        unit.add("Service", Slice=_slice(layout), **directives)


def node_directives(layout: Layout) -> list[str]:
    """The lines that put another unit under the node's limits."""
    path = layout.manager.folder / layout.unit if layout.manager else None
    text = path.read_text() if path and path.exists() else ""
    return re.findall(r"(?m)^(?:Slice|DevicePolicy|DeviceAllow)=.*", text)


def install_slice(layout: Layout, settings: Settings, changes: Changes) -> None:
    if not layout.manager:
        return
    if _quotas(settings) or _restricts_devices(layout, settings):
        unit = Unit(Description=f"Share of the Ray cluster {layout.name}").add("Slice", **_quotas(settings))
        units.install(_slice(layout), unit, changes, layout.manager)
    else:
        # Stopping the slice would end the node at once.
        units.remove(_slice(layout), changes, layout.manager, stop=False)


def remove(layout: Layout, changes: Changes) -> None:
    if layout.manager:
        units.remove(_slice(layout), changes, layout.manager)


def container_options(settings: Settings, engine: str) -> list[str]:
    """The limits as engine options. Podman with crun stays in the unit and needs none, unless the user gives some."""
    if engine == "podman" and which("crun") and not settings["container_options"]:
        return []
    shares = settings["priority"] and max(2, settings["priority"] * 1024 // 100)
    options = {"cpus": settings["cpu_limit"], "memory": settings["memory_limit"], "cpu-shares": shares}
    return [f"--{name}={value}" for name, value in options.items() if value]


def _cuda_names(claim: Claim, restricted: bool) -> list[str]:
    """The claimed GPUs for CUDA_VISIBLE_DEVICES. UUIDs are preferred, since CUDA numbers restricted devices from 0."""
    known = [_driver_info(card, r"GPU UUID:\s*(GPU-[0-9a-f-]{36})") for card in claim["gpus"]]
    if all(known):
        return known
    numbers = [claim["cards"].index(card) for card in claim["gpus"]]
    if len(uuids := gpus.uuids()) == len(claim["cards"]):
        return [uuids[number] for number in numbers]
    return list(map(str, range(len(numbers)) if restricted else numbers))


def gpus_for_ray(
    layout: Layout, settings: Settings, claim: Claim, variables: Mapping[str, str]
) -> tuple[int | None, dict[str, str]]:
    """The number of GPUs for Ray, and the variables that hide the others. Without those, Ray takes the first ones."""
    cards, most = claim["cards"], gpus.policy(settings).most
    limited = settings["gpu_limit"] is not None and claim["gpus"] != cards
    if "CUDA_VISIBLE_DEVICES" in variables or not (limited or claim["gpus"] != cards[:most]):
        return settings["num_gpus"], {}
    listed = ",".join(_cuda_names(claim, _restricts_devices(layout, settings)))
    count = len(claim["gpus"]) if most is None else settings["num_gpus"]
    return count, {"CUDA_VISIBLE_DEVICES": listed, "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}


def _controllers(layout: Layout) -> set[str]:
    uid = os.getuid()
    group = CGROUPS if layout.systemd else CGROUPS / f"user.slice/user-{uid}.slice/user@{uid}.service"
    try:
        return set((group / "cgroup.controllers").read_text().split())
    except OSError:
        return {name for name in ("cpu", "memory") if layout.systemd and (CGROUPS / name).is_dir()}


def warnings(layout: Layout, settings: Settings, claim: Claim) -> list[str]:
    """Warn of each limit that cannot be enforced, and of a node that gets no GPU."""
    names = [name for name in ("cpu_limit", "memory_limit", "gpu_limit", "priority") if settings[name] is not None]
    have = _controllers(layout) if names and layout.manager else set()
    found = []
    for name in names:
        controller = "memory" if name == "memory_limit" else "cpu"
        if not layout.manager:
            why = "a detached node has no unit"
        elif name == "gpu_limit":
            why = (
                ""
                if _restricts_devices(layout, settings) or not claim["cards"]
                else "a job can still open the other GPUs"
            )
        elif name == "priority" and not layout.systemd:
            why = "without root it counts only among your own clusters"
        elif controller in have:
            why = ""
        else:
            whose = "the kernel gives systemd" if layout.systemd else "systemd delegates to users"
            why = f"{whose} no {controller} controller"
        if why:
            kept = "" if name == "priority" else " Ray is told of it, and other clusters count it as held."
            found.append(f"ray_{name} cannot be enforced on this host: {why}.{kept}")
    if not claim["gpus"] and gpus.policy(settings).most is None and claim["cards"]:
        found.append(
            "This node gets no GPU: other clusters held them all when it came. Ask for some with ray_gpu_limit."
        )
    return found
