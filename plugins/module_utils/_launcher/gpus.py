"""The NVIDIA GPUs that a host has, and whether its driver shows them all. It only reads, and needs no root."""

from __future__ import annotations

import glob
import os
import re
import subprocess
from collections.abc import Mapping
from typing import Any, NamedTuple

ROOT = "/"
TIMEOUT = 300
# PCI ids rise with the generation.
MAXWELL, TURING, BLACKWELL = 0x1340, 0x1E00, 0x2900
FABRIC_UNIT = "nvidia-fabricmanager.service"
_FIRST_SWITCH = 0x1AC0
_DISPLAY, _COMPUTE, _BRIDGE = "0x0300", "0x0302", "0x0680"
_SMI_SECONDS = 120


class Device(NamedTuple):
    address: str
    id: int
    kind: str
    driver: str


class Policy(NamedTuple):
    """`mode` is ray_driver's. `most` is how many GPUs the node is to offer, if that was set."""

    mode: str = "auto"
    most: int | None = None
    timeout: int = TIMEOUT


def policy(settings: Mapping[str, Any]) -> Policy:
    most = settings["start_params"].get("num-gpus", settings["num_gpus"])
    return make_policy(settings["driver"], settings["service"] == "systemd", most, settings["driver_timeout"])


def make_policy(mode: str, systemd: bool, most: Any, timeout: int) -> Policy:
    most = int(most) if str(most).isdigit() else None
    # A laptop's GPU need not have a driver.
    return Policy("ignore" if mode == "auto" and (most == 0 or not systemd) else mode, most, timeout)


def at(path: str) -> str:
    return os.path.join(ROOT, path)


def read(path: str) -> str:
    try:
        with open(at(path), encoding="utf-8", errors="replace") as file:
            return file.read().strip()
    except OSError:
        return ""


def distribution() -> tuple[str, str]:
    """The system's name and release."""
    fields = dict(re.findall(r"""(?m)^(\w+)=["']?([^"'\n]*)""", read("etc/os-release")))
    return fields.get("ID", "Linux"), fields.get("VERSION_ID", "")


def pci(vendor: str = "0x10de") -> list[Device]:
    found = []
    for path in sorted(glob.glob(at("sys/bus/pci/devices/*"))):
        if read(f"{path}/vendor") == vendor and not os.path.exists(f"{path}/physfn"):
            driver = os.path.basename(os.readlink(f"{path}/driver")) if os.path.islink(f"{path}/driver") else ""
            number = int(read(f"{path}/device") or "0", 16)
            found.append(Device(os.path.basename(path), number, read(f"{path}/class")[:6], driver))
    return [device for device in found if device.driver not in ("vfio-pci", "pci-stub", "pciback")]


def cards() -> list[Device]:
    return [device for device in pci() if device.kind in (_DISPLAY, _COMPUTE)]


def has_switches() -> bool:
    return any(device.kind == _BRIDGE and device.id >= _FIRST_SWITCH for device in pci())


def why_not(card: Device, others: list[Device], mode: str) -> str:
    """Why Ray cannot use this card, or nothing if it can."""
    if card.driver == "nvidia":
        return ""
    if card.id < MAXWELL:
        return "is older than any maintained driver"
    if mode == "auto" and card.kind == _DISPLAY:
        if "connected" in map(read, glob.glob(at(f"sys/bus/pci/devices/{card.address}/drm/card*/card*/status"))):
            return "shows this host's screen with another driver"
        if any(other.kind == _COMPUTE for other in others):
            return "is a display card beside compute GPUs"
    return ""


def devices(mode: str = "auto") -> list[Device]:
    found = cards()
    return [card for card in found if not why_not(card, found, mode)]


def in_container() -> bool:
    """In a container, sysfs lists the machine's devices whether or not they were passed in."""
    return any(os.path.exists(at(path)) for path in ("run/systemd/container", "run/.containerenv", ".dockerenv"))


def _output(*command: str) -> tuple[int, str]:
    try:
        child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    except OSError as error:
        return 127, error.strerror or ""
    try:
        text = child.communicate(timeout=_SMI_SECONDS)[0].decode(errors="replace")
    except subprocess.TimeoutExpired:
        # The child is not waited for, since a process that is stuck in the driver never ends.
        child.kill()
        return 124, f"no answer within {_SMI_SECONDS} s"
    return child.returncode, text


def uuids() -> list[str]:
    """The UUIDs of the GPUs that the driver shows, in the order of their PCI addresses."""
    lines = _output("nvidia-smi", "-L")[1].splitlines()
    return [line.rpartition("UUID: ")[2].strip(") ") for line in lines if line.startswith("GPU ")]


def problem(rule: Policy) -> str:
    """Why Ray would have fewer GPUs than it should, with the driver's own error, or nothing if all is well."""
    wanted = 0 if rule.mode == "ignore" else len(devices(rule.mode)[: rule.most])
    if not wanted:
        return ""
    code, text = _output("nvidia-smi", "-L")
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    shown = sum(line.startswith("GPU ") for line in lines)
    if rule.mode == "auto" and in_container() and (shown or code == 127):
        return ""
    if code == 127:
        # Ubuntu's headless drivers come without it, and Ray does not need it.
        held = sum(device.driver == "nvidia" for device in cards())
        if held < wanted:
            return f"NVIDIA's driver holds {held} of {wanted} GPUs, and nvidia-smi is not installed"
    elif shown < wanted:
        said = " ".join(line for line in lines if not line.startswith(("GPU ", "MIG ")))[-600:]
        return f"nvidia-smi shows {shown} of {wanted} GPUs" + (f": {said}" if said else "")
    enabled = os.path.lexists(at(f"etc/systemd/system/multi-user.target.wants/{FABRIC_UNIT}"))
    if enabled and has_switches() and _output("systemctl", "is-active", FABRIC_UNIT)[0]:
        return f"{FABRIC_UNIT} is not running, and CUDA does not start on NVSwitch GPUs without it"
    return ""
