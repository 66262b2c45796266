"""Runs commands on a node as Ray's user, whoever has logged in."""

from __future__ import annotations

import shlex

from .._system.layout import Layout
from .._system.system import which


def exec_as(user: str | None) -> str:
    """Lines of sh that run "$@" as that user."""
    if not user:
        return 'exec "$@"\n'
    name = shlex.quote(user)
    return (
        f'[ "$(id -un)" = {name} ] && exec "$@"\n'
        f'[ "$(id -u)" = 0 ] && exec {which("runuser") or "runuser"} -u {name} -- "$@"\n'
        f'exec sudo -H -u {name} -- "$@"\n'
    )


def name(layout: Layout) -> str | None:
    """After `down`, the files that were kept belong to root or to the login user."""
    user: str | None = layout.node().get("user")
    return user or ("root" if layout.systemd else None)


def prefix(layout: Layout) -> list[str]:
    """The words to put before a command."""
    return ["sh", "-c", exec_as(name(layout)), "sh"]
