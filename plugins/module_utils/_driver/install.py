"""Puts a driver, its services and the Container Toolkit on a host's disk. Loading it is for ensure.py."""

from __future__ import annotations

import re
from pathlib import Path

from .._core.settings import DriverSettings
from .._launcher import gpus, trees
from .._system import gpu
from .._system.changes import Changes
from .._system.download import fetch
from .._system.layout import SIGNATURE
from .._system.system import run, which
from .._system.units import Unit
from . import choice, packages
from .choice import Choice, Host

PERSISTENCE_UNIT = "nvidia-persistenced.service"
_REPOSITORIES = "https://developer.download.nvidia.com/compute/cuda/repos"
_TOOLKIT = "https://nvidia.github.io/libnvidia-container"
_EPEL = "https://dl.fedoraproject.org/pub/epel"
_CHAR_LINKS = ("system", "create-dev-char-symlinks", "--create-all")


def _write(path: str, text: str, changes: Changes) -> bool:
    return changes.write(Path(gpus.at(path)), f"{SIGNATURE}\n{text}")


def _add_repository(host: Host, chosen: Choice, base: str, changes: Changes) -> str:
    """Add NVIDIA's repository, held to the chosen branch. Return apt's complaints."""
    url = choice.repository(host, base)
    if not host.rpm:
        packages.add_apt_source("nvidia", url, f"{url}/cuda-keyring_1.1-1_all.deb", changes)
        errors = packages.refresh()
        packages.install([[f"nvidia-driver-pinning-{chosen.branch}"]], errors)
        return errors
    path = f"{url.removeprefix(base + '/')}/cuda-rhel{host.major}.repo"
    packages.add_dnf_source("nvidia", base, path, _REPOSITORIES, changes)
    if host.major != "10":
        packages.dnf("module", "reset", "nvidia-driver")
        packages.dnf("module", "enable", choice.stream(chosen))
    return ""


def _add_epel(host: Host) -> None:
    """DKMS is in EPEL, which RHEL's own repositories do not offer."""
    if host.system != "rhel":
        packages.dnf("install", "epel-release")
    elif run(["rpm", "-q", "epel-release"]).returncode:
        packages.dnf("install", f"{_EPEL}/epel-release-latest-{host.major}.noarch.rpm")


def _run_grid_installer(url: str, chosen: Choice) -> None:
    # /tmp is not used, since it may be small or mounted noexec.
    with trees.temporary(gpu.record_path().parent) as folder:
        installer = Path(folder, "driver.run")
        installer.write_bytes(fetch(url))
        options = ["--silent", "--dkms", "--no-nouveau-check", "--skip-module-load"]
        options += ["-M", "open"] if chosen.modules == "open" else []
        run(["sh", installer, *options], f"{url} fails; see /var/log/nvidia-installer.log", env={"TMPDIR": folder})


def _enable_persistence(changes: Changes) -> None:
    """Turn on persistence mode, which Ubuntu's unit turns off. Without it, opening a GPU takes seconds."""
    present = run(["systemctl", "cat", PERSISTENCE_UNIT]).stdout
    path = gpus.at(f"etc/systemd/system/{PERSISTENCE_UNIT}")
    if off := re.search(r"(?m)^ExecStart=(.*--no-persistence-mode.*)", present):
        drop_in = Unit().add("Service", ExecStart=["", off[1].replace("--no-persistence-mode", "--persistence-mode")])
        if changes.write(Path(f"{path}.d/rayfleet.conf"), drop_in.text()):
            run(["systemctl", "daemon-reload"])
            run(["systemctl", "stop", PERSISTENCE_UNIT])
    elif not present:
        if not (program := which("nvidia-persistenced")):
            return
        unit = Unit(Description="NVIDIA Persistence Daemon")
        changes.write(Path(path), unit.add("Service", Type="forking", ExecStart=f"{program} --persistence-mode").text())
    run(["systemctl", "--root=/", "add-wants", "multi-user.target", PERSISTENCE_UNIT], "Cannot enable persistence mode")


def fabric_manager(host: Host, chosen: Choice, package: str, changes: Changes) -> None:
    packages.install(choice.fabric_manager(host, chosen, packages.version(package)))
    if host.switches == "infiniband":
        _write("etc/modules-load.d/rayfleet-nvidia.conf", "ib_umad\n", changes)
        run(["modprobe", "ib_umad"])
    run(["systemctl", "--root=/", "enable", gpus.FABRIC_UNIT], "Cannot enable the fabric manager")


def driver(host: Host, chosen: Choice, settings: DriverSettings, changes: Changes) -> str:
    """Return the package that has the driver's version, if it came as one."""
    if host.rpm:
        _add_epel(host)
    if chosen.source == "nvidia":
        hint = _add_repository(host, chosen, settings["driver_repo_url"], changes)
    else:
        hint = packages.refresh()
    names = packages.install(choice.packages(host, chosen), choice.SECURE_BOOT if host.signed_only else hint)
    if chosen.source == "grid":
        _run_grid_installer(choice.grid_url(host, chosen, settings["driver_grid_url"]), chosen)
    elif host.rpm and host.major == "10":
        packages.dnf("install", "python3-dnf-plugin-versionlock")
        packages.dnf(
            "versionlock",
            "add",
            "--raw",
            *(name.replace(f"-{chosen.branch}.", f"-3:{chosen.branch}.") for name in names[:2]),
        )
    # nouveau is blocked only now, so that a host on which the install failed keeps its display.
    if _write("etc/modprobe.d/rayfleet-nouveau.conf", "blacklist nouveau\noptions nouveau modeset=0\n", changes):
        run(["dracut", "--force", "--regenerate-all"] if host.rpm else ["update-initramfs", "-u", "-k", "all"])
    _enable_persistence(changes)
    return "" if chosen.source == "grid" else names[0].removesuffix(f"-{chosen.branch}.*")


def toolkit(base: str, changes: Changes) -> list[str]:
    """Install NVIDIA's Container Toolkit, and return warnings."""
    if packages.uses_apt():
        packages.add_apt_source("container-toolkit", f"{base}/stable/deb/$(ARCH)", f"{base}/gpgkey", changes)
    else:
        path = "stable/rpm/nvidia-container-toolkit.repo"
        packages.add_dnf_source("container-toolkit", base, path, _TOOLKIT, changes)
    packages.install([["nvidia-container-toolkit"]], packages.refresh())
    # Without links in /dev/char, a reload of systemd takes the GPUs from running containers.
    links = " ".join([which("nvidia-ctk") or "/usr/bin/nvidia-ctk", *_CHAR_LINKS])
    rule = f'ACTION=="add", DEVPATH=="/bus/pci/drivers/nvidia", RUN+="{links}"\n'
    _write("etc/udev/rules.d/71-rayfleet-nvidia-dev-char.rules", rule, changes)
    run(["nvidia-ctk", *_CHAR_LINKS])
    if which("dockerd"):
        run(["nvidia-ctk", "runtime", "configure", "--runtime=docker"], "Cannot register NVIDIA's runtime with Docker")
        if run(["docker", "ps", "--quiet"]).stdout.strip():
            return ["Docker offers GPUs only after a restart, which would end its containers. Restart it yourself."]
        run(["systemctl", "try-restart", "docker.service"], "Docker does not restart")
    return []
