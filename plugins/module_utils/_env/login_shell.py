"""The Python and the variables that an account's login shell has, which is where `ray up` runs Ray."""

from __future__ import annotations

import contextlib
import json
import os
import pwd
import re
import shutil
import signal
import subprocess
import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

from .._core.versions import fingerprint
from .._launcher import trees
from .._system.changes import Changes
from .._system.layout import Layout
from .._system.system import SYSTEM_PATH, HostError, as_user, run, tail

_SECONDS = 60
_MARK = "rayfleet: the variables follow"
_SCRIPT = f"source ~/.bashrc; printf '%s\\0' '{_MARK}'; exec /usr/bin/env -0"
# These belong to the shell or its terminal, or may be meant for another cluster.
_NOT_FOR_RAY = re.compile(
    r"_|(OLD)?PWD|SHLVL|SHELL|HOME|USER|LOGNAME|MAIL|TERM|PS[0-4]|PROMPT_COMMAND|LS_COLORS|LESS.*|GPG_TTY|SSH_.*"
    r"|RAY_AUTH_.*|RAY_(API_SERVER_)?ADDRESS|RAY_grpc_enable_http_proxy|RAYFLEET_.*"
)
_DESCRIBE = """
import json, site, sys
print(json.dumps([sys.version.split()[0], sys.prefix, sys.base_prefix, site.getuserbase(), site.getusersitepackages()]))
"""
# Isolated mode leaves out the account's own packages, unless a .pth file names them.
_LINK_USER_SITE = """
import pathlib, sys, sysconfig
line = f"import site; site.addsitedir({sys.argv[1]!a})"
pathlib.Path(sysconfig.get_path("purelib"), "user-site.pth").write_text(line)
pathlib.Path(sys.prefix, sys.argv[2]).touch()
"""
_READY = ".rayfleet-ready"


class Python(NamedTuple):
    path: str
    version: str
    # False for the system's Python, and for one whose Ray came from `pip install --user`.
    is_environment: bool
    user_site: str


def _read_shell(user: str | None) -> dict[str, str]:
    try:
        entry = pwd.getpwnam(user) if user else pwd.getpwuid(os.geteuid())
    except KeyError:
        raise HostError(f"ray_user is {user!r}, and this host has no such account. Create it, or unset it.") from None
    name = entry.pw_name
    env = {"PATH": SYSTEM_PATH, "HOME": entry.pw_dir, "USER": name, "LOGNAME": name, "TERM": "dumb"}
    # The output goes to files, since a profile may leave a daemon that would keep a pipe open. The new session keeps
    # an interactive shell from taking the terminal.
    with tempfile.TemporaryFile("w+", errors="replace", newline="") as output, tempfile.TemporaryFile() as errors:
        shell = subprocess.Popen(
            ["bash", "--login", "-i", "-c", _SCRIPT],
            cwd=entry.pw_dir if os.path.isdir(entry.pw_dir) else "/",
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=errors,
            start_new_session=True,
            **as_user(name, env),
        )
        try:
            shell.wait(_SECONDS)
        except subprocess.TimeoutExpired:
            os.killpg(shell.pid, signal.SIGKILL)
            shell.wait()
        output.seek(0)
        errors.seek(0)
        _, reached, listed = output.read().partition(f"{_MARK}\0")
        if not reached:
            raise HostError(
                f"ray_login_env is true, but `bash --login -i` of {name} runs no command within {_SECONDS} s. Fix the "
                f"profile, or name the environment in ray_env_path.\n{tail(errors.read().decode(errors='replace'), 5)}"
            )
    return dict(each.split("=", 1) for each in listed.split("\0") if "=" in each)


@cache
def _two_logins(user: str | None) -> list[dict[str, str]]:
    return [_read_shell(user), _read_shell(user)]


def variables(user: str | None) -> dict[str, str]:
    """What the profile exports. A value that differs at each login is left out, since it would restart the node."""
    first, second = _two_logins(user)
    wanted = (name for name in first if name.isidentifier() and not _NOT_FOR_RAY.fullmatch(name))
    return {name: first[name] for name in wanted if first[name] == second.get(name)}


def _interpreter_of(script: str) -> str | None:
    """A shim, or a script whose Python has a long path, starts with a shell. Its Python is then beside it."""
    with contextlib.suppress(OSError), open(script, errors="replace") as file:
        if named := re.match(r"#! *(/\S*/python[0-9.]*)\s", file.readline(4096)):
            return named[1]
    return shutil.which("python3", path=os.path.dirname(os.path.realpath(script)))


@cache
def python(user: str | None) -> Python:
    """The Python of the shell's `ray`, or else the one that its `pip install ray` would have used."""
    env = _two_logins(user)[0]
    ray = shutil.which("ray", path=env.get("PATH", ""))
    path = (ray and _interpreter_of(ray)) or shutil.which("python3", path=env.get("PATH", "")) or "python3"
    failure = f"ray_login_env is true, but {path}, the Python of {ray or 'the login shell'}, does not run"
    answer = run([path, "-Bc", _DESCRIBE], failure, env=env, clean=True, user=user).stdout
    version, prefix, base, user_base, user_site = json.loads(answer.splitlines()[-1])
    own = os.path.join(prefix, "bin", "python")
    shared = prefix in ("/usr", "/usr/local") or ray == os.path.join(user_base, "bin", "ray")
    if os.path.exists(own) and (prefix != base or not shared):
        return Python(own, version, True, user_site)
    return Python(path, version, False, user_site)


def forget() -> None:
    """A setup command may have changed the profile."""
    _two_logins.cache_clear()


def environment(layout: Layout, user: str | None) -> Path:
    """The folder that Ray runs from. A shared Python gets an overlay, which sees its packages and takes additions."""
    found = python(user)
    return Path(found.path).parent.parent if found.is_environment else layout.envs / f"login-{fingerprint(found)}"


def lacks_overlay(layout: Layout, user: str | None) -> bool:
    return not python(user).is_environment and not (environment(layout, user) / _READY).exists()


def make_overlay(layout: Layout, user: str | None, changes: Changes) -> None:
    """It belongs to the account, since root must not run what that account can edit."""
    found, folder = python(user), environment(layout, user)
    if not lacks_overlay(layout, user) or not changes.note(f"make {folder}, which sees the packages of {found.path}"):
        return
    with changes.lock(layout.software, layout.mode):
        trees.remove(folder)
        changes.folder(folder)
        if user and os.geteuid() == 0:
            shutil.chown(folder, user)
        failure = f"Cannot make a virtual environment from {found.path}"
        run([found.path, "-Im", "venv", "--without-pip", "--system-site-packages", folder], failure, user=user)
        run([folder / "bin/python", "-Ic", _LINK_USER_SITE, found.user_site, _READY], failure, user=user)
