"""Runs the user's setup commands.

A command runs again only if it, an earlier command or the environment has changed, or if a mounted file that it edited
has been replaced. setup.json has the ids of the steps that are `done`. Its `edits` give, for each edited path, the
index of the first `command` that changed it and the file's `stamp`.
"""

from __future__ import annotations

import os
import pwd
import subprocess
import tempfile
import time
from collections.abc import Mapping
from typing import Any

from .._core.settings import CodeSettings, EnvSettings
from .._core.versions import fingerprint
from .._launcher import trees
from .._system import account, code_paths
from .._system.changes import Changes, to_json
from .._system.layout import Layout
from .._system.system import APT_LOCKED, APT_WAIT_SECONDS, HostError, as_user, tail, without_credentials
from . import activation, layers, login_shell, ray_version
from .env import python_of
from .index import sources
from .uv import Uv


def _step_ids(settings: CodeSettings, python: str | None) -> list[str]:
    commands = settings["setup_commands"]
    user = [settings["setup_user"]] if settings["setup_user"] else []
    return [fingerprint([python, commands[: index + 1], *user]) for index in range(len(commands))]


def _progress(layout: Layout) -> tuple[list[str], dict[str, Any]]:
    """The ids of the steps that need not run again, and their edits to files that are still mounted."""
    record = layout.read("setup.json")
    mounted = code_paths.mounted(layout) if record.get("edits") else set()
    edits = {path: edit for path, edit in record.get("edits", {}).items() if path in mounted}
    undone = [edit["command"] for path, edit in edits.items() if code_paths.stamp(path) != edit["stamp"]]
    return record.get("done", [])[: min(undone, default=None)], edits


def pending(layout: Layout, settings: CodeSettings) -> bool:
    if settings["container_image"]:
        return layers.setup_pending(layout, settings)
    done, _ = _progress(layout)
    return not set(_step_ids(settings, python_of(layout, settings))) <= set(done)


def _attempt(command: str, env: Mapping[str, str], user: str | None) -> tuple[int, str]:
    # The command is in a file since it may hold a secret. Its output goes to a file since it may leave a daemon that
    # would keep a pipe open.
    with trees.temporary() as folder, tempfile.TemporaryFile("w+", errors="replace") as output:
        script, apt = os.path.join(folder, "setup"), os.path.join(folder, "apt.conf")
        for path, text in ((script, command), (apt, f'DPkg::Lock::Timeout "{APT_WAIT_SECONDS}";')):
            with open(path, "w", encoding="utf-8") as file:
                file.write(text + "\n")
        options = as_user(user, {"APT_CONFIG": apt, "DEBIAN_FRONTEND": "noninteractive", **env})
        if "user" in options:
            os.chown(folder, options["user"], -1)
        home = os.path.expanduser(f"~{user or ''}")
        code = subprocess.call(
            ["bash", "-e", script],
            cwd=home if os.path.isdir(home) else "/",
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            **options,
        )
        output.seek(0)
        return code, tail(output.read())


def _run(command: str, env: Mapping[str, str], user: str | None) -> None:
    deadline = time.monotonic() + APT_WAIT_SECONDS
    code, output = _attempt(command, env, user)
    while code and APT_LOCKED in output and time.monotonic() < deadline:
        time.sleep(2)
        code, output = _attempt(command, env, user)
    if code:
        raise HostError(without_credentials(f"The setup command `{command}` exited with {code}:\n{output}"))


def _restore_ray(settings: EnvSettings, python: str, version: str, index_url: str | None) -> str:
    """Reinstall the Ray that a running node may depend on, and return a sentence on the outcome."""
    layout, owner = Layout(settings), os.stat(os.path.dirname(python)).st_uid
    words = ["pip", "install", "--python", python, "--no-deps", "--no-cache", "--compile-bytecode", f"ray=={version}"]
    try:
        Uv(layout.cache, sources(layout, settings, index_url)).run(words, "uv failed", user=owner)
    except HostError as error:
        return f"Ray {version} could not be put back: {error}\n"
    return f"Ray {version} was put back. "


def _require_user(layout: Layout, user: str, changes: Changes) -> None:
    if layout.systemd and user == layout.account:
        account.ensure(layout, user, changes)
        return
    try:
        number = pwd.getpwnam(user).pw_uid
    except KeyError:
        raise HostError(
            f"ray_setup_user is {user!r}, and this host has no such account. Create it, or unset it."
        ) from None
    if os.geteuid() not in (0, number):
        raise HostError(f"ray_setup_user is {user!r}, but a detached node has only the login user. Unset it.")


def _variables(settings: CodeSettings, python: str, given: Mapping[str, str]) -> dict[str, str]:
    env = {**os.environ, **activation.variables(settings, python), "RAYFLEET_HOME": str(code_paths.home(settings))}
    # The checkouts are Ray's account's, and git refuses to work in another's unless it is told to.
    for repo in settings["git_repos"]:
        index = int(env.get("GIT_CONFIG_COUNT", 0))
        env["GIT_CONFIG_COUNT"], env[f"GIT_CONFIG_KEY_{index}"] = str(index + 1), "safe.directory"
        env[f"GIT_CONFIG_VALUE_{index}"] = str(code_paths.path_of(settings, repo["dest"]))
    env.update(given)
    env["PATH"] = os.path.dirname(python) + os.pathsep + env.get("PATH", os.defpath)
    return env


def run_pending(
    settings: CodeSettings,
    variables: Mapping[str, str],
    changes: Changes,
    python: str | None = None,
    index_url: str | None = None,
) -> None:
    layout, user = Layout(settings), settings["setup_user"]
    if user and settings["setup_commands"]:
        _require_user(layout, user, changes)
    if settings["container_image"]:
        before = set() if changes.check else code_paths.untouched(layout)
        try:
            layers.run_setup(settings, variables, changes)
        finally:
            if before:
                with changes.lock(layout.software, layout.mode):
                    code_paths.adopt(layout, before)
        return
    python = python or python_of(layout, settings) or ""
    step_ids = _step_ids(settings, python)
    with changes.lock(layout.software, layout.mode):
        done, edits = _progress(layout)
        ray = ""
        for index, command in enumerate(settings["setup_commands"]):
            if step_ids[index] not in done and changes.note(f"run {without_credentials(command)}"):
                before = code_paths.untouched(layout)
                # One command may remove Ray, and the next install it.
                ray = ray_version.of(python) or ray
                try:
                    _run(command, _variables(settings, python, variables), user)
                finally:
                    login_shell.forget()
                    if problem := ray_version.downgrade(command, ray, ray_version.of(python)):
                        raise HostError((_restore_ray(settings, python, ray, index_url) if ray else "") + problem)
                first = {path: min(edit["command"], index) for path, edit in edits.items()}
                first = {**dict.fromkeys(code_paths.adopt(layout, before), index), **first}
                edits = {path: {"command": at, "stamp": code_paths.stamp(path)} for path, at in first.items()}
                record = {"done": step_ids[: index + 1], "edits": edits}
                Changes().write(layout.config / "setup.json", to_json(record), 0o600)
