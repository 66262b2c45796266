"""Compares the user's own Python and Ray with the cluster's, since ray.init() needs the same of both."""

from __future__ import annotations

import contextlib
import http.client
import json
import os
import shlex
import shutil
import subprocess
import sys
from typing import NamedTuple

from ...module_utils._core.versions import minor

# It imports no Ray, which would take seconds, and nothing from the current folder.
_DESCRIBE = """
import sys
sys.path[:] = filter(None, sys.path)
import json, os
from importlib import metadata
found = {}
for name in ("ray", "grpcio", "aiohttp", "pip"):
    try:
        found[name] = metadata.version(name)
    except metadata.PackageNotFoundError:
        found[name] = None
own = sys.prefix != sys.base_prefix or os.path.isdir(os.path.join(sys.prefix, "conda-meta"))
python = "%d.%d.%d" % sys.version_info[:3]
print(json.dumps([python, found["ray"], bool(found["grpcio"] and found["aiohttp"]), bool(found["pip"]), own]))
"""


class Versions(NamedTuple):
    python: str
    ray: str


class OwnPython(NamedTuple):
    program: str
    python: str
    ray: str | None
    # Whether Ray has the libraries of its extra `default`, which Ray Client and `ray job` need.
    has_extra: bool
    has_pip: bool
    # A virtual or conda environment, as opposed to the system's Python.
    is_environment: bool


def of_cluster(dashboard: str, token: str) -> Versions | None:
    """None if the dashboard does not say."""
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    try:
        with contextlib.closing(http.client.HTTPConnection(dashboard, timeout=10)) as link:
            link.request("GET", "/api/v0/cluster_metadata", headers=headers)
            data = json.load(link.getresponse())["data"]
            return Versions(data["pythonVersion"], data["rayVersion"])
    except (OSError, http.client.HTTPException, ValueError, KeyError):
        return None


def _program() -> str | None:
    """What `python` means in the user's shell. uvx puts the command's own environment first on PATH, for one run."""
    folders = os.get_exec_path()
    if "UV" in os.environ and sys.prefix not in (os.environ.get("VIRTUAL_ENV"), sys.base_prefix):
        folders = [folder for folder in folders if folder != os.path.dirname(sys.executable)]
    path = os.pathsep.join(folders)
    return shutil.which("python", path=path) or shutil.which("python3", path=path)


def find() -> OwnPython | None:
    """None if there is none that runs."""
    if not (program := _program()):
        return None
    try:
        done = subprocess.run([program, "-c", _DESCRIBE], stdin=subprocess.DEVNULL, capture_output=True, timeout=30)
        return OwnPython(program, *json.loads(done.stdout))
    except (OSError, subprocess.TimeoutExpired, ValueError):
        return None


def differences(own: OwnPython | None, cluster: Versions) -> list[str]:
    """What keeps ray.init() from working, and the command that mends it. Nothing if the two match."""
    python, requirement = minor(cluster.python), f"ray[default]=={cluster.ray}"
    fix = ["uv", "run", "--no-project", "--python", python, "--with", requirement, "python"]
    if own is None:
        problem = "No `python` on PATH runs"
    elif minor(own.python) != python:
        problem = f"{own.program} is Python {minor(own.python)}, with " + (f"Ray {own.ray}" if own.ray else "no Ray")
    elif own.ray == cluster.ray and own.has_extra:
        return []
    else:
        has = "no Ray" if not own.ray else f"Ray {own.ray}" + " without its extra `default`" * (own.ray == cluster.ray)
        problem = f"{own.program} has {has}"
        if own.is_environment and own.has_pip:
            fix = [own.program, "-m", "pip", "install", requirement]
        elif own.is_environment:
            fix = ["uv", "pip", "install", "--python", own.program, requirement]
    return [
        f"{problem}. ray.init() needs the cluster's Python {python} and Ray {cluster.ray}.",
        f"To get a matching one: {shlex.join(fix)}",
    ]
