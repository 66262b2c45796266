"""Builds, installs and removes systemd units."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path

from .changes import Changes
from .layout import SIGNATURE, SYSTEM, UNITS, Manager
from .system import HostError

_SECTIONS = ("Unit", "Service", "Socket", "Slice", "Install")
# It sorts before the override.conf of `systemctl edit`, which therefore wins.
DROP_IN = "50-rayfleet.conf"


class Unit:
    """The text of a unit file or a drop-in. Each section keeps its lines in the order in which they were added."""

    def __init__(self, **directives: object) -> None:
        """`directives` are the first of the section Unit."""
        self._sections: dict[str, list[str]] = {}
        if directives:
            self.add("Unit", **directives)

    def add(self, section: str, comment: str = "", /, **directives: object) -> Unit:
        """A list repeats its key, and None leaves it out."""
        lines = [f"# {comment}"] if comment else []
        for key, value in directives.items():
            lines += [f"{key}={each}" for each in (value if isinstance(value, list) else [value]) if each is not None]
        return self.extend(section, lines)

    def extend(self, section: str, lines: Iterable[str]) -> Unit:
        own = self._sections.setdefault(section, [])
        for line in lines:
            # systemd ends a line at any of these three, and joins one that ends in a backslash to the next.
            if re.search(r"[\n\r\0]|\\\s*$", line):
                raise HostError(f"{line!r} cannot be one line of a unit. Take out the line break or last backslash.")
            own.append(line)
        return self

    def wants(self, other: str) -> Unit:
        """Start another unit with this one, and before it."""
        return self.add("Unit", Wants=other, After=other)

    def text(self, without: Collection[str] = ()) -> str:
        blocks = [
            [f"[{name}]", *(line for line in self._sections[name] if line.partition("=")[0] not in without)]
            for name in sorted(self._sections, key=_SECTIONS.index)
        ]
        return SIGNATURE + "".join("\n" + "\n".join(block) + "\n" for block in blocks)


def escape(text: str) -> str:
    """Keep systemd from reading a percent sign as a specifier."""
    return text.replace("%", "%%")


def command(words: Iterable[str]) -> str:
    """A command line in which systemd expands nothing."""
    quoted = (re.sub(r'(["\\])', r"\\\1", escape(word)).replace("$", "$$") for word in words)
    return " ".join(word if re.fullmatch(r"[\w/.,:=@-]+", word) else f'"{word}"' for word in quoted)


def show(name: str, manager: Manager = SYSTEM) -> dict[str, str]:
    fields = "--property=ActiveState,NeedDaemonReload,FragmentPath,DropInPaths"
    lines = manager.ctl("show", fields, name, failure="systemd does not answer").stdout.splitlines()
    return dict(line.split("=", 1) for line in lines)


def is_ours(path: Path) -> bool:
    return path.is_file() and path.read_text(errors="replace").startswith(SIGNATURE)


def require_ours(name: str, manager: Manager = SYSTEM) -> None:
    if not is_ours(manager.folder / name) and os.path.exists(show(name, manager)["FragmentPath"]):
        raise HostError(f"{name} exists, and rayfleet did not write it. Remove it, or choose another ray_cluster_name.")


def install(name: str, unit: Unit, changes: Changes, manager: Manager = SYSTEM) -> None:
    """Write and enable a unit. systemd is reloaded only when it must be, since that can cost containers their GPUs."""
    path, text = manager.folder / name, unit.text()
    # systemd invents a slice that has no file, so it may already know one that we have just written.
    is_new = not path.exists() and not name.endswith(".slice")
    changes.write(path, text)
    if manager.links:
        if _link(manager.links / name, path, changes):
            manager.ctl("daemon-reload", failure="systemd does not reload")
    elif "[Install]" in text and not any(UNITS.glob(f"*.target.wants/{name}")) and changes.note(f"enable {name}"):
        # With --root, systemctl makes the links itself. systemd reads a new unit when it is first started.
        manager.ctl("--root=/", "enable", name, failure=f"Cannot enable {name}")
    if not is_new and _is_outdated(name, manager) and changes.note("reload systemd"):
        manager.ctl("daemon-reload", failure="systemd does not reload")


def _link(link: Path, target: Path, changes: Changes) -> bool:
    """Return whether the link was made now."""
    if link.exists() or not changes.note(f"link {link}"):
        return False
    changes.folder(link.parent)
    link.unlink(missing_ok=True)
    link.symlink_to(target)
    return True


def _is_outdated(name: str, manager: Manager) -> bool:
    known = show(name, manager)
    # systemd can overlook a drop-in in a folder that is new.
    overlooked = drop_in_path(name, manager).exists() and f"{name}.d/{DROP_IN}" not in known["DropInPaths"]
    return known["NeedDaemonReload"] == "yes" or overlooked or (name.endswith(".slice") and not known["FragmentPath"])


def drop_in_path(name: str, manager: Manager) -> Path:
    return manager.folder / f"{name}.d" / DROP_IN


def set_drop_in(name: str, text: str, changes: Changes, manager: Manager) -> None:
    """Write our drop-in of a unit, or remove it if `text` is empty. `install` must follow, to reload systemd."""
    path = drop_in_path(name, manager)
    link = manager.links / path.parent.name if manager.links else None
    if not text:
        if is_ours(path):
            if link and link.is_symlink():
                changes.remove(link)
            changes.remove(path)
            changes.remove_if_empty(path.parent)
        return
    for theirs in (not is_ours(path) and path, link and not link.is_symlink() and link):
        if theirs and os.path.lexists(theirs):
            raise HostError(f"{theirs} exists, and rayfleet did not make it. Move it, or unset ray_systemd_overrides.")
    changes.write(path, text)
    if link:
        _link(link, path.parent, changes)


def keep_running(name: str, unit: Unit, stale: bool, changes: Changes, manager: Manager = SYSTEM) -> None:
    """Install a unit and have it run. It is restarted if its text has changed, or its other files are `stale`."""
    path = manager.folder / name
    stale = stale or not path.exists() or path.read_text() != unit.text()
    install(name, unit, changes, manager)
    if (stale or show(name, manager)["ActiveState"] != "active") and changes.note(f"start {name}"):
        manager.ctl("restart", name, failure=f"Cannot start {name}")


def remove(name: str, changes: Changes, manager: Manager = SYSTEM, stop: bool = True) -> None:
    set_drop_in(name, "", changes, manager)
    if not is_ours(manager.folder / name):
        return
    if not changes.check:
        if manager.links:
            if stop and (manager.links / name).exists():
                manager.ctl("stop", name, failure=f"Cannot stop {name}")
            (manager.links / name).unlink(missing_ok=True)
        else:
            manager.ctl("disable", "--no-reload", *["--now"] * stop, name, failure=f"Cannot stop {name}")
        manager.ctl("reset-failed", name)
    changes.remove(manager.folder / name)
    if not changes.check:
        manager.ctl("daemon-reload", failure="systemd does not reload")
