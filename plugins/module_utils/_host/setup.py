"""The user's setup commands. Each runs again only when it, one before it or the environment has changed."""

from __future__ import annotations

import os
import subprocess
import tempfile
import time
from collections.abc import Mapping
from typing import Any

from .._core.versions import fingerprint
from .changes import Changes, to_json
from .env import python_of
from .layout import Layout
from .system import APT_LOCKED, APT_WAIT_SECONDS, HostError, tail, without_credentials


def _marks(settings: Mapping[str, Any], python: str | None) -> list[str]:
    commands = settings["setup_commands"]
    return [fingerprint([python, commands[: index + 1]]) for index in range(len(commands))]


def pending(layout: Layout, settings: Mapping[str, Any]) -> bool:
    done = layout.read("setup.json").get("done", [])
    return not set(_marks(settings, python_of(layout, settings))) <= set(done)


def _attempt(command: str, env: Mapping[str, str]) -> tuple[int, str]:
    # Files, not arguments or pipes: a command may hold a secret, and may leave a daemon that keeps its output open.
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+", errors="replace") as output:
        script, apt = os.path.join(folder, "setup"), os.path.join(folder, "apt.conf")
        for path, text in ((script, command), (apt, f'DPkg::Lock::Timeout "{APT_WAIT_SECONDS}";')):
            with open(path, "w", encoding="utf-8") as file:
                file.write(text + "\n")
        code = subprocess.call(
            ["bash", "-e", script],
            env={"APT_CONFIG": apt, "DEBIAN_FRONTEND": "noninteractive", **env},
            cwd=os.path.expanduser("~"),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
        output.seek(0)
        return code, tail(output.read())


def _run(command: str, env: Mapping[str, str]) -> None:
    deadline = time.monotonic() + APT_WAIT_SECONDS
    code, output = _attempt(command, env)
    while code and APT_LOCKED in output and time.monotonic() < deadline:
        time.sleep(2)
        code, output = _attempt(command, env)
    if code:
        raise HostError(without_credentials(f"The setup command `{command}` exited with {code}:\n{output}"))


def run_pending(
    settings: Mapping[str, Any], variables: Mapping[str, str], changes: Changes, python: str | None = None
) -> None:
    layout = Layout(settings)
    python = python or python_of(layout, settings) or ""
    env = {**os.environ, **variables}
    env["PATH"] = os.path.dirname(python) + os.pathsep + env.get("PATH", os.defpath)
    marks = _marks(settings, python)
    with changes.alone(layout.software, layout.mode):
        done = layout.read("setup.json").get("done", [])
        for index, command in enumerate(settings["setup_commands"]):
            if marks[index] not in done and changes.note(f"run {without_credentials(command)}"):
                _run(command, env)
                Changes().write(layout.config / "setup.json", to_json({"done": marks[: index + 1]}), 0o600)
