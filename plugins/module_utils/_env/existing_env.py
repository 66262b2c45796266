"""An environment that the user provides. Missing packages are added, and none is ever replaced."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

from .._core.requirements import Line
from .._core.settings import EnvSettings
from .._core.values import listed
from .._launcher import trees
from .._system.changes import Changes, to_json
from .._system.layout import Layout
from .._system.records import ExistingEnv
from .._system.system import HostError, run
from . import login_shell
from . import project as projects
from .env import python_of
from .index import sources
from .uv import Uv

# Reads folder names, since importlib.metadata would cost more than the rest of a host's probe.
INSPECT = """
import json, os, re, sys
key = lambda name: re.sub(r"[-_.]+", "-", name).lower()
have, origins = {}, {}
for folder in filter(os.path.isdir, reversed(sys.path)):
    for entry in os.listdir(folder):
        if match := re.fullmatch(r"([^-]+)-([^-]+)(-py.*)?[.](dist|egg)-info", entry):
            have[key(match[1])], origins[key(match[1])] = match[2], folder
def lacks(text, extra=""):
    try:
        from packaging.requirements import Requirement
        wanted = Requirement(text)
    except Exception:
        return True
    version = have.get(key(wanted.name))
    if wanted.marker and not wanted.marker.evaluate({"extra": extra}):
        return False
    if wanted.url or not version or not wanted.specifier.contains(version, prereleases=True):
        return True
    fresh = {(wanted.name, name) for name in wanted.extras} - seen
    seen.update(fresh)
    needs = __import__("importlib.metadata").metadata.requires(wanted.name) if fresh else None
    return any(lacks(need, name) for _, name in fresh for need in needs or ())
seen = set()
missing = list(filter(lacks, json.load(sys.stdin)))
who = {"executable": sys.executable, "groups": [os.getgid(), *os.getgroups()]}
json.dump({"python": sys.version.split()[0], "have": have, "origins": origins, "missing": missing, **who}, sys.stdout)
"""
_DASHBOARD = ("aiohttp", "aiohttp-cors", "grpcio", "opencensus", "prometheus-client")


def setting_of(settings: EnvSettings) -> str:
    """The variable that names the environment."""
    return next((f"ray_{name}" for name in ("login_env", "conda_env") if settings.get(name)), "ray_env_path")


def _named(settings: EnvSettings) -> str:
    if settings.get("login_env"):
        return f"the login shell's {login_shell.python(settings['user']).path}"
    return f"{setting_of(settings)} {settings['env_path']!r}"


def _lacks_overlay(settings: EnvSettings) -> bool:
    return bool(settings.get("login_env")) and login_shell.lacks_overlay(Layout(settings), settings["user"])


def parse_inspection(output: str) -> dict[str, Any]:
    found: dict[str, Any] = json.loads(output.splitlines()[-1])
    found["ray"] = found["have"].get("ray")
    found["complete"] = not found["missing"] and all(name in found["have"] for name in ("ray", *_DASHBOARD))
    return found


def _interpreter(settings: EnvSettings) -> tuple[str, str | int | None]:
    """The environment's Python and its owner. It runs as that owner, since root must not run what a user can edit."""
    if _lacks_overlay(settings):
        return login_shell.python(settings["user"]).path, settings["user"]
    python = python_of(Layout(settings), settings) or ""
    if not os.path.exists(python):
        raise HostError(
            f"{setting_of(settings)} is {settings['env_path']!r}, but {python} does not exist. Name an environment."
        )
    return python, Path(python).parent.stat().st_uid


def _asked(settings: EnvSettings) -> list[Line]:
    packages = (*settings["pip_packages"], *(settings.get("pool_pip_packages") or ()))
    return [*projects.lines_of(projects.of(settings)), *map(Line, packages)]


def inspect(settings: EnvSettings) -> dict[str, Any]:
    """Its `python` version, what packages it does `have`, its `ray` version, and whether it is `complete`."""
    python, owner = _interpreter(settings)
    # Whether a URL has been installed cannot be read from a version, so it is recorded.
    added = Layout(settings).read("added.json").get(python, [])
    asked = [line.text for line in _asked(settings) if line.text not in added]
    # Until there is an overlay, isolated mode would hide the account's own packages.
    command = [python, "-EB" if _lacks_overlay(settings) else "-IB", "-c", INSPECT]
    failure = f"The Python of {_named(settings)} does not run"
    return parse_inspection(run(command, failure, stdin=json.dumps(asked), user=owner).stdout)


def summary(settings: EnvSettings) -> ExistingEnv:
    found = inspect(settings)
    return {
        "python": found["python"],
        "ray": found["ray"],
        "complete": found["complete"] and not _lacks_overlay(settings),
    }


def complete(settings: EnvSettings, ray_version: str, changes: Changes, index_url: str | None = None) -> str:
    """Install Ray and the packages that the environment lacks, and return its interpreter."""
    layout, named = Layout(settings), _named(settings)
    if settings.get("pool_pip_packages") and not changes.check and not inspect(settings)["complete"]:
        # What all nodes share comes first, so that a pool's packages cannot choose its versions.
        complete(settings | {"pool_pip_packages": []}, ray_version, changes, index_url)
    in_overlay = settings.get("login_env") and not login_shell.python(settings["user"]).is_environment
    if in_overlay:
        login_shell.make_overlay(layout, settings["user"], changes)
    python, owner = _interpreter(settings)
    found = inspect(settings)
    wanted, kept = [f"ray[default]=={ray_version}", *found["missing"]], found["have"]
    if in_overlay:
        # The distribution's own packages may be in no index, and a newer one in the overlay only hides them.
        kept = {name: version for name, version in kept.items() if not found["origins"][name].startswith("/usr/lib")}
        wanted += [] if "pip" in found["have"] else ["pip"]
    if not found["complete"] and changes.note(f"add to {named} what it lacks of {', '.join(wanted)}"):
        with changes.lock(layout.software, layout.mode), trees.temporary() as folder:
            os.chmod(folder, 0o755)
            given = {line.text: line for line in _asked(settings)}
            uv, files, options = projects.inputs(
                Uv(layout.cache, sources(layout, settings, index_url)),
                projects.of(settings),
                Path(folder),
                [given.get(text) or Line(text) for text in wanted],
                [f"{name}=={version}" for name, version in kept.items()],
            )
            options += [word for file in files for word in ("--requirements", file)]
            uv.run(
                ["pip", "install", "--python", python, "--no-cache", "--compile-bytecode", *options],
                f"Cannot add {listed(wanted)} to {named} and keep what it has",
                user=owner,
            )
            urls = [text for text in given if "/" in text]
            Changes().write(layout.config / "added.json", to_json({python: urls}))
    return python_of(layout, settings) or python
