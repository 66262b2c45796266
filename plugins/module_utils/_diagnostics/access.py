"""What a controller needs to use a node directly: its ports and secrets, and a way to be Ray's user."""

from __future__ import annotations

import os
import pwd
import shlex
from pathlib import Path
from typing import Any

from .._core.settings import Settings
from .._env.env import base_python
from .._launcher import shell, trees
from .._launcher.config import NodeFile
from .._system.changes import Changes
from .._system.layout import SIGNATURE, Layout
from .._system.programs import source
from .._system.system import HostError, install_package, run, which

_START = "import sys; sys.path.insert(0, sys.argv.pop(1)); from node.shell import main; main()"
_SFTP = ("/usr/lib/openssh/sftp-server", "/usr/libexec/openssh/sftp-server", "/usr/libexec/ssh/sftp-server")


def _node(layout: Layout) -> NodeFile:
    if not (node := layout.node()):
        raise HostError(f"This host is no node of a cluster named {layout.name}. Run site.yml first.")
    return node


def _as(user: str | None) -> str:
    """Lines of sh that run "$@" as that user, whoever has logged in."""
    if not user:
        return 'exec "$@"\n'
    name = shlex.quote(user)
    return (
        f'[ "$(id -un)" = {name} ] && exec "$@"\n'
        f'[ "$(id -u)" = 0 ] && exec {which("runuser") or "runuser"} -u {name} -- "$@"\n'
        f'exec sudo -H -u {name} -- "$@"\n'
    )


def _install_shell(layout: Layout, node: NodeFile, changes: Changes) -> str:
    contained = "container" in node
    start = [node["python"] if contained else base_python(), "-IBS", "-c", _START, layout.launcher, layout.config]
    words = shlex.join(map(str, [layout.software / "exec", "-e", "TERM", *start] if contained else start))
    script = f'#!/bin/sh\n{SIGNATURE}\nset -- {words} "${{1-$SSH_ORIGINAL_COMMAND}}"\n'
    changes.write(layout.launcher / "node" / "shell.py", source(shell), show=False)
    changes.write(layout.launcher / "shell", script + _as("root" if contained else node["user"]), 0o755, show=False)
    return str(layout.launcher / "shell")


def _sshd(layout: Layout, uid: int, script: str, changes: Changes) -> dict[str, Any] | None:
    """An sshd for one session, which the login starts as itself and which listens nowhere.

    It is there for ForceCommand, since a client's RemoteCommand rules out commands, scp and editors. Its key opens
    nothing without that login, and the host's own sshd does not know it.
    """
    key, program = layout.config / f"shell_key_{uid}", which("sshd")
    if not program or (changes.check and not key.exists()):
        return None
    public = Path(f"{key}.pub")
    if not key.exists():
        with trees.temporary() as folder:
            run(["ssh-keygen", "-q", "-t", "ecdsa", "-N", "", "-C", "", "-f", f"{folder}/key"], "Cannot make a key")
            changes.write(public, Path(folder, "key.pub").read_text(), show=False)
            changes.write(key, Path(folder, "key").read_text(), 0o600, uid, show=False)
    options = [
        f'AuthorizedKeysFile="{public}"',
        f"ForceCommand={shlex.quote(script)}",
        "AuthenticationMethods=publickey",
    ]
    options += ["StrictModes=no", "PrintMotd=no", "PrintLastLog=no", "LogLevel=FATAL", "AcceptEnv=LANG LC_*"]
    options += [f"Subsystem=sftp {path}" for path in _SFTP if os.path.exists(path)][:1]
    return {
        "command": [program, "-ie", "-f", "/dev/null", "-h", str(key), *(f"-o{option}" for option in options)],
        "user": pwd.getpwuid(uid).pw_name,
        "key": key.read_text(),
        "public_key": public.read_text(),
    }


def head(layout: Layout, login_uid: int | None, changes: Changes) -> dict[str, Any]:
    """The head as it runs, whatever the inventory says today. Without `login_uid`, nobody comes by SSH."""
    node = _node(layout)
    script = _install_shell(layout, node, changes)
    jupyter = layout.read("jupyter.json")
    return {
        "settings": {
            "auth_mode": node["environment"]["RAY_AUTH_MODE"],
            "dashboard_host": str(node["dashboard_host"]).replace("0.0.0.0", "127.0.0.1"),
            "dashboard_port": node["ports"]["dashboard"],
            "port": node["ports"]["gcs"],
        },
        "python": node["python"],
        "token": layout.read_token(),
        "jupyter": jupyter and {**jupyter, "token": (layout.config / "jupyter_token").read_text()},
        "shell": script,
        "sshd": None if login_uid is None else _sshd(layout, login_uid, script, changes),
    }


def mounts_in_dest(settings: Settings, home: str) -> list[str]:
    """Where ray_sync_delete must not delete."""
    dest = settings["sync_dest"] or ""
    path = os.path.join(home, home + dest[1:] if dest.partition("/")[0] == "~" else dest)
    return trees.mounts_in(os.path.normpath(path)) if settings["sync_delete"] else []


def _user(layout: Layout) -> str | None:
    """After `down`, what was kept is root's or the login's."""
    user: str | None = layout.node().get("user")
    return user or ("root" if layout.systemd else None)


def as_ray(layout: Layout) -> list[str]:
    """The words that run a command as Ray's user."""
    return ["sh", "-c", _as(_user(layout)), "sh"]


def for_rsync(layout: Layout, changes: Changes) -> dict[str, Any]:
    """The `home` of Ray's user, and the `words` that run a command as that user."""
    # The results that `down` has kept can still be fetched.
    if not layout.jobs.exists():
        _node(layout)
    user = _user(layout)
    if missing := not which("rsync"):
        if os.geteuid() != 0:
            raise HostError("sync needs rsync, and this host has none. Install it.")
        if changes.note("install rsync"):
            install_package("rsync")
    home = pwd.getpwnam(user).pw_dir if user else os.path.expanduser("~")
    return {"home": home, "words": as_ray(layout), "ready": not (missing and changes.check)}
