"""Looks up what the choice of a driver depends on."""

from __future__ import annotations

import glob
import os
import platform
import re
from pathlib import Path

from .._launcher import gpus
from .._launcher.config import read_json
from .._sharing import tenants
from .._system import gpu
from .._system.layout import SOFTWARE, Layout
from .._system.system import run
from .choice import RTX_PRO_6000, Host

_AZURE_TAG = "7783-7084-3265-9085-8269-3286-77"
# A G4 with half a GPU has 90 GB, and one with a whole GPU 180 GB.
_WHOLE_G4_MEMORY = 128 * 2**30
_SECURE_BOOT = "sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"
_DKMS_KEYS = ("var/lib/dkms/mok.pub", "var/lib/shim-signed/mok/MOK.der")
# NVIDIA's own installer, and those of Azure's extension and of Google.
_INSTALLERS = re.compile(r"nvidia-installer|NvidiaGpuDriverLinux|deeplearning/install-driver|cuda_installer\.pyz")


def secure_boot() -> bool:
    return gpus.read(_SECURE_BOOT).endswith("\x01")


def _has_enrolled_key() -> bool:
    keys = [gpus.at(key) for key in _DKMS_KEYS if os.path.exists(gpus.at(key))]
    return any("is already enrolled" in run(["mokutil", "--test-key", key]).stdout for key in keys)


def _flavours() -> tuple[str, ...]:
    listing = run(["dpkg-query", "-W", "-f=${db:Status-Status} ${Package}\n", "linux-image-*"]).stdout
    return tuple(re.findall(r"(?m)^installed linux-image-(?!unsigned|extra)([a-z]\S*)$", listing))


def is_fractional_g4() -> bool:
    """Whether this is GCP's g4-standard-6, -12 or -24, which have a part of a GPU under the whole one's PCI id."""
    on_gcp = gpus.read("sys/class/dmi/id/product_name") == "Google Compute Engine"
    memory = re.search(r"MemTotal:\s*([0-9]+) kB", gpus.read("proc/meminfo"))
    is_small = bool(memory and int(memory[1]) * 1024 < _WHOLE_G4_MEMORY)
    return on_gcp and is_small and any(card.id == RTX_PRO_6000 for card in gpus.cards())


def host(mode: str) -> Host:
    system, release = gpus.distribution()
    return Host(
        system=system,
        release=release,
        machine=platform.machine(),
        kernel=platform.release(),
        gpus=tuple(device.id for device in gpus.devices(mode)),
        flavours=_flavours(),
        switches=gpu.switches(),
        azure=gpus.read("sys/class/dmi/id/chassis_asset_tag") == _AZURE_TAG,
        fractional_g4=is_fractional_g4(),
        signed_only=secure_boot() and not _has_enrolled_key(),
    )


def other_installer() -> bool:
    return any(_INSTALLERS.search(gpus.read(path)) for path in glob.glob(gpus.at("proc/[0-9]*/cmdline")))


def has_module() -> bool:
    """Whether the running kernel has the module, which Debian's packages name nvidia-current."""
    return any(run(["modinfo", name]).returncode == 0 for name in ("nvidia", "nvidia-current"))


def nouveau_holds(mode: str) -> bool:
    return any(device.driver in ("nouveau", "NovaCore") for device in gpus.devices(mode))


def other_clusters(layout: Layout) -> list[str]:
    """The names of the other clusters whose node runs on this host, with or without root."""
    states = map(Path, glob.glob(gpus.at("var/lib/rayfleet/*/launcher.json")))
    data = {path.parent.name for path in states if read_json(str(path)).get("state") == "running"}
    nodes = tenants.running(Path(gpus.at("proc"))).keys() - {str(layout.software)}
    names = {folder.name if folder.parent == SOFTWARE else folder.parent.name for folder in map(Path, nodes)}
    return sorted(names or data - ({layout.data.name} if layout.systemd else set()))


def boot_id() -> str:
    return gpus.read("proc/sys/kernel/random/boot_id")
