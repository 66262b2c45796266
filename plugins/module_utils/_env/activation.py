"""What `conda activate` does, without conda: finding an environment by name, and the variables that it sets."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from .._core.settings import EnvSettings
from .._core.values import nearest
from .._launcher.config import read_json
from .._system.system import SYSTEM_PATH, HostError, run
from . import login_shell

# /anaconda is that of Azure's Data Science VM, and /opt/conda that of Google's Deep Learning VM.
SYSTEM_ROOTS = ("/anaconda", "/opt/conda", "/opt/*conda*", "/opt/*forge*", "/opt/*mamba*", "/usr/local/*conda*")
_HOME_ROOTS = ("*conda*", "*forge*", "*mamba*", ".conda", ".local/share/mamba")
_SOURCE = 'for script in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do . "$script" >&2; done; /usr/bin/env -0'
_SHELLS_OWN = ("_", "PWD", "OLDPWD", "SHLVL", "HOME", "USER", "LOGNAME")


def _environments(user: str | None) -> Iterator[tuple[str, Path]]:
    """The environments of Ray's account, the system and the login user. Other users' cannot take over a name."""
    accounts = [*filter(None, (user, os.environ.get("SUDO_USER"))), ""]
    homes = [Path(os.path.expanduser(f"~{name}")) for name in accounts]
    places: list[tuple[Path, tuple[str, ...]]] = [(home, _HOME_ROOTS) for home in homes if home.is_absolute()]
    places.insert(bool(user), (Path("/"), tuple(root[1:] for root in SYSTEM_ROOTS)))
    for parent, patterns in places:
        with contextlib.suppress(OSError):
            for root in (root for pattern in patterns for root in sorted(parent.glob(pattern))):
                yield "base", root
                yield from ((path.name, path) for path in sorted(root.glob("envs/*")))
    for home in homes:
        with contextlib.suppress(OSError):
            listed = (home / ".conda/environments.txt").read_text(errors="replace").splitlines()
            yield from ((Path(line).name, Path(line)) for line in listed if line.startswith("/"))


def find(name: str, user: str | None) -> Path:
    if name.startswith(("/", "~")):
        return Path(os.path.expanduser(f"~{user}{name[1:]}" if user and name.startswith("~/") else name))
    found: dict[str, Path] = {}
    for known, path in _environments(user):
        if os.path.isdir(path / "conda-meta"):
            found.setdefault(known, path)
    if name not in found:
        near = nearest(name, found)
        raise HostError(
            f"ray_conda_env is {name!r}, and this host has {', '.join(sorted(found)) or 'no conda environment'}. "
            + (f"Did you mean {near}? " if near else "")
            + "Give its full path, or set ray_user to the account in whose home it is."
        )
    return found[name]


def of_prefix(prefix: Path) -> dict[str, str]:
    """The variables that activating the environment in this folder sets."""
    named = prefix.parent.name == "envs"
    root = prefix.parent.parent if named else prefix
    env = {"CONDA_PREFIX": str(prefix), "CONDA_DEFAULT_ENV": str(prefix)}
    if (root / "bin/conda").exists():
        # Ray's conda runtime environments need it.
        env.update(CONDA_EXE=str(root / "bin/conda"), CONDA_DEFAULT_ENV=prefix.name if named else "base")
    for path in sorted(prefix.glob("etc/conda/env_vars.d/*.json")):
        env.update(read_json(str(path)))
    env.update(read_json(str(prefix / "conda-meta/state")).get("env_vars", {}))
    env = {name: str(value) for name, value in env.items() if value != "***unset***"}
    if not any(prefix.glob("etc/conda/activate.d/*.sh")):
        return env
    path_before = f"{prefix}/bin:{SYSTEM_PATH}"
    # The scripts run as the environment's owner, since root must not run what a user can edit.
    done = run(
        ["bash", "-c", _SOURCE],
        f"The scripts in {prefix}/etc/conda/activate.d fail",
        env={"PATH": path_before, **env},
        clean=True,
        user=(prefix / "bin").stat().st_uid,
        timeout=120,
    )
    after = dict(entry.split("=", 1) for entry in done.stdout.split("\0") if "=" in entry)
    own = (*_SHELLS_OWN, *(["PATH"] if after.get("PATH") == path_before else []))
    return {name: value for name, value in after.items() if name not in own and name.isidentifier()}


def variables(settings: EnvSettings, python: str) -> dict[str, str]:
    """The variables that activation or the login shell sets, or none for a node that uses neither."""
    if settings.get("login_env"):
        return login_shell.variables(settings["user"])
    if not python or not any(settings.get(name) for name in ("conda_env", "conda_packages", "conda_file")):
        return {}
    return of_prefix(Path(python).parent.parent)
