"""Keeps unattended-upgrades away from a GPU node's driver.

It would replace the libraries under the loaded module, and CUDA would then fail in every new process until a reboot.
"""

from __future__ import annotations

import glob
from pathlib import Path

from .._core.settings import Settings
from .._launcher import gpus
from .._system.changes import Changes
from .._system.layout import SIGNATURE, Layout

# Regular expressions for the start of a name. unattended-upgrades leaves those without `*` or groups to apt, which is
# faster.
_DRIVER = ("nvidia", ".+nvidia", "libcuda", "cuda-drivers")
_KERNEL = ("linux-image-", "linux-headers-", "linux-modules-")


def path(layout: Layout) -> Path:
    return Path(gpus.at(f"etc/apt/apt.conf.d/51rayfleet-{layout.name}-gpus"))


def hold(layout: Layout, settings: Settings, changes: Changes) -> None:
    policy = gpus.policy(settings)
    if policy.mode == "ignore" or not gpus.devices(policy.mode) or not path(layout).parent.is_dir():
        changes.remove(path(layout))
        return
    # Without DKMS, a new kernel would boot with no module. On a cloud's VM nobody is there to see a build fail.
    may_upgrade_kernel = settings.get("shared") and glob.glob(gpus.at("var/lib/dkms/nvidia*"))
    names = "".join(f'    "{name}";\n' for name in (_DRIVER if may_upgrade_kernel else (*_DRIVER, *_KERNEL)))
    changes.write(path(layout), f"{SIGNATURE}\nUnattended-Upgrade::Package-Blacklist {{\n{names}}};\n")
