"""What a cluster needs to run under the login user's own systemd."""

from __future__ import annotations

import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .changes import Changes
from .layout import Layout, Manager
from .system import HostError, login, run
from .units import Unit

_LINGERING = Path("/var/lib/systemd/linger")
# systemd-tmpfiles may have emptied /var/tmp, and another user may then have created the folder.
_START = """mkdir -p -m 700 "$0" && test -O "$0" && ! test -L "$0" || { echo "$0 is not ours"; exit 1; }
log="$0/$1"; shift; exec "$@" > "$log" 2>&1"""
_BOOT = """mkdir -p "$1" && cd "$0" && ln -sf "$0"/* "$1" && systemctl --user daemon-reload &&
systemctl --user start --no-block $(grep -l ^WantedBy= *)"""


def exec_line(words: Sequence[Any]) -> str:
    """Quote a command for systemd, since the path of a home may hold any character."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "%": "%%", "$": "$$", "\n": "\\n"})
    return " ".join(f'"{str(word).translate(escapes)}"' for word in words)


def logged(layout: Layout, log: str, words: Sequence[Any]) -> str:
    """A command line that logs to a file, since on many hosts a user cannot read the journal."""
    return exec_line(["/bin/sh", "-c", _START, layout.data, log, *words])


def _lingers() -> bool:
    return (_LINGERING / login(os.getuid())).exists()


def check(manager: Manager) -> None:
    name = shlex.quote(login(os.getuid()))
    may = ["pkcheck", "--action-id", "org.freedesktop.login1.set-self-linger", "--process", os.getpid()]
    if not _lingers() and os.getuid() and run(may).returncode:
        raise HostError(
            f"ray_service is 'user', and this host would end the node as soon as {name} logs out. Ask an administrator "
            f"to run `loginctl enable-linger {name}` once, or set ray_service to detached."
        )
    if manager.ctl("show", "--property=Version").returncode:
        raise HostError(
            f"ray_service is 'user', and `systemctl --user` does not answer for {name}. "
            "Log in by SSH with UsePAM and pam_systemd, or set ray_service to detached."
        )


def _boot_unit(layout: Layout) -> tuple[Path, Path]:
    name = layout.side_unit(f"boot-{layout.software.name}")
    folder = Path("~/.config/systemd/user").expanduser()
    return folder / name, folder / "default.target.wants" / name


def install(layout: Layout, manager: Manager, changes: Changes) -> None:
    """Hosts may share one home, so each keeps its units in its own folder, and one more unit starts them at boot."""
    if not _lingers() and changes.note("let this user's units run without a login"):
        run(["loginctl", "enable-linger"], "Cannot enable lingering. Ask an administrator to")
    path, link = _boot_unit(layout)
    unit = Unit(Description=f"Start the Ray cluster {layout.name} on one host", ConditionHost=os.uname().nodename)
    unit.add("Service", Type="oneshot", ExecStart=exec_line(["/bin/sh", "-c", _BOOT, manager.folder, manager.links]))
    changes.write(path, unit.add("Install", WantedBy="default.target").text())
    if not link.is_symlink() and changes.note(f"enable {path.name}"):
        changes.folder(link.parent)
        link.symlink_to(path)


def remove(layout: Layout, changes: Changes) -> None:
    """Lingering stays on, since other units may count on it by now."""
    for path in _boot_unit(layout):
        changes.remove(path)
