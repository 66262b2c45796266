"""Adds the user's packages and setup commands to an image. Each step is a local image named after its inputs."""

from __future__ import annotations

import contextlib
import json
import os
import pwd
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .._core.settings import CodeSettings
from .._core.versions import fingerprint
from .._system import code_paths, proxy
from .._system.changes import Changes
from .._system.layout import Layout
from .._system.system import HostError, tail, without_credentials
from . import ray_version
from .engine import Engine
from .uv import Uv

_STEP = """
import json, os, shutil, subprocess, sys, tempfile
step = json.load(sys.stdin)
env = {"DEBIAN_FRONTEND": "noninteractive", **os.environ, **step["env"]}
env["PATH"] = os.path.dirname(sys.executable) + os.pathsep + env.get("PATH", os.defpath)
home = env["HOME"] if os.path.isdir(env.get("HOME", "")) else None
ray = lambda: subprocess.run([sys.executable, "-IBc", step["find_ray"]], capture_output=True, text=True).stdout
before = step.get("find_ray") and ray()
with tempfile.NamedTemporaryFile("w", encoding="utf-8") as script:
    print(step["command"], file=script, flush=True)
    shell = [shutil.which("bash") or "sh", "-e", script.name]
    code = subprocess.call(shell, env=env, cwd=home, stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT)
if step.get("find_ray") and not code:
    print("\\n" + step["prefix"] + json.dumps([before, ray()]), flush=True)
sys.exit(code)
"""
_VERSIONS_PREFIX = "Ray before and after: "
_UV = "/run/rayfleet"


def _repository(layout: Layout) -> str:
    return f"localhost/rayfleet-{layout.name}"


def name(layout: Layout, parent: str, step: Any) -> str:
    return f"{_repository(layout)}:{fingerprint([parent, step])}"


def chain(layout: Layout, settings: CodeSettings, image: str) -> list[str]:
    """The image, and then the one after each setup command. The last is the node's."""
    names = [image]
    for command in settings["setup_commands"]:
        names.append(name(layout, names[-1], [command, settings["setup_user"]]))
    return names


def _step(engine: Engine, image: str, python: str, step: Mapping[str, Any], failure: str, *options: str) -> str:
    done = engine.python(image, python, _STEP, step, "--user=0", *options)
    if done.returncode:
        output = tail(done.stdout + done.stderr)
        raise HostError(without_credentials(f"{failure} (exit status {done.returncode}):\n{output}"))
    return done.stdout


@contextlib.contextmanager
def _committed_as(engine: Engine, layout: Layout, image: str) -> Iterator[str]:
    """Yield the option that names a container, and commit that container as `image` if the block succeeds."""
    builder = f"rayfleet-{layout.name}.build"
    engine.call("rm", "--force", builder)
    try:
        yield f"--name={builder}"
        engine.call("commit", builder, image, failure=f"Cannot keep the result as the image {image}")
    finally:
        engine.call("rm", "--force", "--volumes", builder)


def _pip(uv: Uv, python: str, requirements: str, *flags: str) -> tuple[dict[str, Any], list[str]]:
    """A step that runs the host's uv with the host's sources, and the mounts that it needs."""
    files = {"NETRC": os.path.expanduser("~/.netrc"), "SSL_CERT_FILE": uv.sources.env.get("SSL_CERT_FILE", "")}
    configs = [path for path in (os.path.expanduser("~/.config/uv/uv.toml"), "/etc/uv/uv.toml") if os.path.exists(path)]
    files = {key: path for key, path in {**files, "UV_CONFIG_FILE": [*configs, ""][0]}.items() if os.path.exists(path)}
    inherited = {key: value for key, value in os.environ.items() if key.startswith("UV_")}
    env = {**inherited, **proxy.in_use(), **uv.sources.env, **{key: f"{_UV}/{key}" for key in files}}
    env.update(UV_CACHE_DIR=f"{_UV}/cache", UV_LINK_MODE="copy", UV_PYTHON_DOWNLOADS="never", NO_COLOR="1")
    (uv.cache / "uv").mkdir(parents=True, exist_ok=True)
    mounts = [f"{uv.program}:{_UV}/uv:ro", f"{uv.cache}/uv:{_UV}/cache"]
    mounts += [f"{path}:{_UV}/{key}:ro" for key, path in files.items()]
    mounts += [f"{link}:{link}:ro" for link in uv.sources.links if "://" not in link]
    words = ["pip", "install", "--python", python, "--break-system-packages", *uv.sources.flags, *flags, "-r", "-"]
    command = f"printf %s {shlex.quote(requirements)} | {_UV}/uv {shlex.join(words)}"
    return {"command": command, "env": env}, [f"--volume={mount}" for mount in mounts]


def resolve(engine: Engine, uv: Uv, image: str, python: str, wanted: Sequence[str], failure: str) -> str:
    """The pins of what must be added to the image."""
    step, mounts = _pip(uv, python, "\n".join(wanted), "--dry-run")
    lines = _step(engine, image, python, step, failure, "--rm", *mounts).splitlines()
    pins = [re.sub(r"==\S+ \(from (\S+)\)$", r" @ \1", line[3:]) for line in lines if line.startswith(" + ")]
    return "".join(f"{pin}\n" for pin in pins)


def add_packages(engine: Engine, layout: Layout, uv: Uv, image: str, python: str, pins: str) -> None:
    step, mounts = _pip(uv, python, pins, "--no-deps", "--compile-bytecode", "--quiet")
    with _committed_as(engine, layout, name(layout, image, pins)) as named:
        _step(engine, image, python, step, "Cannot add the locked packages to the image", named, *mounts)


def setup_pending(layout: Layout, settings: CodeSettings) -> bool:
    image = layout.read("env.json").get("image")
    if not image or not settings["setup_commands"]:
        return bool(settings["setup_commands"])
    return chain(layout, settings, image["name"])[-1] not in Engine(image["engine"]).tags(_repository(layout))


def run_setup(settings: CodeSettings, variables: Mapping[str, str], changes: Changes) -> None:
    """Run the setup commands in the image, with the user's code and mounts at the paths that the node will have."""
    layout, shared = Layout(settings), code_paths.destinations(settings)
    record = layout.read("env.json")
    if "image" not in record:
        changes.note("run the setup commands in the image")
        return
    engine, names = Engine(record["image"]["engine"]), chain(layout, settings, record["image"]["name"])
    if not record["python"].startswith(f"{code_paths.home(settings)}/"):
        shared = [str(code_paths.home(settings)), *shared]
    mounts = {mount.split(":")[1]: mount for mount in (*(f"{p}:{p}" for p in shared), *settings["container_mounts"])}
    options = [f"--volume={mount}" for mount in mounts.values() if os.path.exists(mount.partition(":")[0])]
    # The checkouts are Ray's account's, and git refuses to work in another's unless it is told to.
    env = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "safe.directory", "GIT_CONFIG_VALUE_0": "*"}
    env["RAYFLEET_HOME"] = str(code_paths.home(settings))
    if settings["setup_user"] and not changes.check:
        entry = pwd.getpwnam(settings["setup_user"])
        env.update(HOME=entry.pw_dir, USER=entry.pw_name)
        options += [f"--user={entry.pw_uid}:{entry.pw_gid}", *(f"--group-add={g}" for g in record["image"]["groups"])]
    with changes.lock(layout.software, layout.mode):
        present = engine.tags(_repository(layout))
        for parent, image, command in zip(names, names[1:], settings["setup_commands"]):
            if image not in present and changes.note(f"run {without_credentials(command)} in the image"):
                step = {
                    "command": command,
                    "env": {**env, **proxy.in_use(), **variables},
                    "find_ray": ray_version.FIND,
                    "prefix": _VERSIONS_PREFIX,
                }
                failure = f"The setup command `{command}` failed"
                with _committed_as(engine, layout, image) as named:
                    output = _step(engine, parent, record["python"], step, failure, named, *options)
                    versions = json.loads(output.rpartition(_VERSIONS_PREFIX)[2].splitlines()[0])
                    if problem := ray_version.downgrade(command, *map(ray_version.oldest, versions)):
                        raise HostError(problem)


def remove_unused(engine: Engine, layout: Layout, changes: Changes, keep: Sequence[str] = ()) -> None:
    """Remove our own layers. The images that they were built on stay."""
    old = [tag for tag in engine.tags(_repository(layout)) if tag not in keep]
    if old and changes.note(f"remove the images {', '.join(old)}"):
        for tag in old:
            engine.call("rmi", "--no-prune", tag)
