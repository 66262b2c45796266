"""The HTTP proxy through which a host installs: that of ray_env_vars, or else the host's own.

sudo and systemd both drop a login's variables, so the host's own proxy is read from the files that logins get it from.
"""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Mapping
from pathlib import Path

from .._launcher import proxies
from .system import SYSTEM_PATH, run

_PROXIES = ("http_proxy", "https_proxy", "all_proxy")
_NAMES = (*_PROXIES, "no_proxy")
_ETC = Path("/etc")
_ASSIGNMENT = re.compile(r"""(?m)^[ \t]*(?:export +)?(\w+)=["']?([^"'#\r\n]*)""")


def among(variables: Mapping[str, str]) -> dict[str, str]:
    """The proxy's variables, named in lower case, which wins if both spellings are there."""
    return {name.lower(): value.strip() for name, value in sorted(variables.items()) if name.lower() in _NAMES}


def _text(path: Path) -> str:
    with contextlib.suppress(OSError):
        return path.read_text("utf-8", "replace")
    return ""


def _of_logins() -> dict[str, str]:
    found = among(dict(_ASSIGNMENT.findall(_text(_ETC / "environment"))))
    if scripts := [path for path in sorted(_ETC.glob("profile.d/*.sh")) if "_proxy=" in _text(path).lower()]:
        source = ["bash", "-c", 'for script; do . "$script" >&2; done; env -0', "bash", *scripts]
        listed = run(source, env={**found, "PATH": SYSTEM_PATH}, clean=True, timeout=10).stdout
        found.update(among(dict(entry.split("=", 1) for entry in listed.split("\0") if "=" in entry)))
    return found


def use(given: Mapping[str, str]) -> None:
    """Have this process, and the programs that it runs, use the proxy among the `given` variables, or the host's."""
    host, own = among(os.environ), among(given)
    if host.keys().isdisjoint(_PROXIES):
        host = {**_of_logins(), **host}
    chosen = {**host, **own}
    if not chosen.keys().isdisjoint(_PROXIES):
        chosen["no_proxy"] = f"{host.get('no_proxy', '')},{own.get('no_proxy', '')}"
        chosen["no_proxy"] = proxies.bypass(chosen, ())["no_proxy"]
        # apt and curl read only the lower case, and some other programs only the upper.
        os.environ.update({spelling: value for name, value in chosen.items() for spelling in (name, name.upper())})


def in_use() -> dict[str, str]:
    """The variables that `use` has set."""
    if among(os.environ).keys().isdisjoint(_PROXIES):
        return {}
    return {name: value for name, value in os.environ.items() if name.lower() in _NAMES}


def drop(given: Mapping[str, str]) -> None:
    """Keep the `given` proxy, whose URL may hold a password, from the programs that run from now on."""
    for name in among(given):
        os.environ.pop(name, None)
        os.environ.pop(name.upper(), None)
