"""A FUSE mount that starts and stops with the node.

Root mounts it, so nothing can be written to the mount point while it is not mounted. Only Ray's account can open it.
mounts.json lists the `units` that are installed, each with its path, and the folders that were `made` for them.
"""

from __future__ import annotations

import os
import pwd
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from .._launcher import trees
from .._launcher.config import Mount
from .._system import units
from .._system.changes import Changes, to_json
from .._system.layout import Layout
from .._system.system import HostError, install_package, which
from .._system.units import Unit

_RECORD = "mounts.json"


class Owner(NamedTuple):
    uid: int
    gid: int

    @classmethod
    def of(cls, user: str) -> Owner:
        """In check mode the account may not exist yet."""
        try:
            entry = pwd.getpwnam(user)
        except KeyError:
            return cls(-1, -1)
        return cls(entry.pw_uid, entry.pw_gid)


def program(name: str, changes: Changes) -> str:
    """The path of a mount program, which is installed from the package of its name if it is missing."""
    missing = [package for command, package in ((name, name), ("fusermount3", "fuse3")) if not which(command)]
    if missing and changes.note(f"install {' and '.join(missing)}"):
        install_package(*missing)
    return which(name) or f"/usr/bin/{name}"


def require_device(setting: str) -> None:
    if not os.path.exists("/dev/fuse"):
        raise HostError(f"{setting} needs FUSE, and this host has no /dev/fuse. Run `modprobe fuse`, or unset it.")


def check(layout: Layout, path: str, setting: str) -> None:
    """Refuse a mount point at which a mount would fail, or hide something."""
    require_device(setting)
    if trees.is_mount(path):
        if path not in layout.read(_RECORD).get("units", {}).values():
            raise HostError(f"{setting} needs {path}, where something else is mounted. Unmount it, or change the path.")
    elif os.path.lexists(path) and (not os.path.isdir(path) or os.listdir(path)):
        raise HostError(f"{setting} needs {path}, and a mount there would hide what it holds. Move that away.")


def install(layout: Layout, mount: Mount, command: Sequence[str], variables: Path | None, changes: Changes) -> None:
    """Write the mount's unit. A changed one takes effect when the node restarts."""
    record = {"units": {}, "made": [], **layout.read(_RECORD)}
    record["units"][mount["unit"]] = mount["path"]
    changes.write(layout.config / _RECORD, to_json(record), show=False)
    unit = Unit(Description=f"A mount of the Ray cluster {layout.name}", PartOf=layout.unit, StartLimitIntervalSec=0)
    unit.wants("network-online.target")
    unit.add("Service", EnvironmentFile=variables, ExecStart=units.command(command), Restart="always", RestartSec=1)
    unmount = units.command([which("umount") or "/bin/umount", "--lazy", "--quiet", "--no-canonicalize", mount["path"]])
    unit.add("Service", "A program that was killed leaves its mount behind.", ExecStopPost=f"-{unmount}")
    units.install(mount["unit"], unit.add("Service", TimeoutStopSec=10), changes)
    in_use = mount in layout.node().get("mounts", ()) and units.show(layout.unit)["ActiveState"] == "active"
    if in_use and units.show(mount["unit"])["ActiveState"] == "inactive" and changes.note(f"start {mount['unit']}"):
        units.SYSTEM.ctl("start", mount["unit"], failure=f"Cannot start {mount['unit']}")


def switch(layout: Layout, wanted: Sequence[Mount], changes: Changes) -> None:
    """While the node is stopped: remove the mounts that are not wanted any more, and make the others' mount points."""
    if not (record := layout.read(_RECORD)):
        return
    kept = {mount["unit"]: mount["path"] for mount in wanted}
    for name in record["units"].keys() - kept.keys():
        units.remove(name, changes)
        changes.remove(variables_file(layout, name))
    if changes.check:
        return
    needed = {str(folder) for path in kept.values() for folder in (Path(path), *Path(path).parents)}
    changes.remove_if_empty(*(Path(path) for path in sorted(set(record["made"]) - needed, reverse=True)))
    if not kept:
        changes.remove(layout.config / _RECORD)
        return
    missing = {path for path in needed if not os.path.lexists(path) and not trees.is_mount(path)}
    made = sorted(missing | (needed & set(record["made"])))
    Changes().write(layout.config / _RECORD, to_json({"units": kept, "made": made}))
    for path in sorted(missing):
        changes.folder(Path(path))


def variables_file(layout: Layout, unit: str) -> Path:
    return layout.config / f"{unit.removesuffix('.service')}.env"
