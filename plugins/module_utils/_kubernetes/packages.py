"""The lines of Bash with which a pod adds the user's packages to its image. pip may not change Ray."""

from __future__ import annotations

import shlex
from collections.abc import Iterable

from .._core import requirements
from .._core.requirements import Line
from .._core.settings import EnvSettings, Project
from .._core.values import InputError

_KEEP_RAY = """python -c 'import importlib.metadata as m; print("ray==" + m.version("ray"))' >"$pin\""""
_INSTALL = 'python -m pip install --no-cache-dir --constraint "$pin"'
# The script is one variable, and Linux starts no program with one of 128 KiB.
_MAX_BYTES = 120_000


def _write(lines: Iterable[Line | str], to: str) -> str:
    return f"printf %s {shlex.quote(requirements.as_text(lines))} {to}"


def _of_project(project: Project) -> list[str]:
    locked, lines = project.get("locked"), requirements.parse(project["requirements"])
    if "overrides" in project and not locked:
        raise InputError(
            "ray_requirements_file has override-dependencies, which the pip in a pod cannot apply. Name its uv.lock."
        )
    options = [*project.get("options", ()), *(f"--trusted-host={host}" for host in project.get("trusted_hosts", ()))]
    options += [f"--find-links={url}" for url in project.get("links", ())]
    script = ["wanted=$(mktemp)"]

    def install(group: Iterable[Line], *flags: str) -> None:
        script.append(_write(group, '>"$wanted"'))
        script.append(f'{_INSTALL} {shlex.join([*options, *flags, "--requirement"])} "$wanted"')

    if "constraints" in project:
        script.append(_write((line.constraint for line in requirements.parse(project["constraints"])), '>>"$pin"'))
    # Once pip has met a hash, it wants one for every package of that call.
    for url, group in requirements.by_index(lines).items():
        hashed, others = [line for line in group if line.hashes], [line for line in group if not line.hashes]
        for part in filter(None, (hashed, others) if locked or url else ()):
            install(part, "--no-deps", *([f"--index-url={url}"] if url else []))
    if not locked:
        if project.get("first_index") and "extra_indexes" in project:
            raise InputError(
                "ray_requirements_file has an index that must be asked before the others, and the pip in a pod takes "
                "the newest release from any. Name its uv.lock, or mark the index as explicit."
            )
        indexes = [f"--index-url={project['index']}"] if "index" in project else []
        indexes += [f"--extra-index-url={url}" for url in project.get("extra_indexes", ())]
        if hashed := [line for line in lines if line.hashes]:
            install(hashed, "--no-deps", *indexes)
        install([Line(line.text) for line in lines], *indexes)
    script.append(_write((line.constraint for line in lines if " @ " not in line.text and line.name), '>>"$pin"'))
    if len("".join(script).encode()) > _MAX_BYTES:
        raise InputError(
            f"ray_requirements_file is too long for a pod's start script, which holds {_MAX_BYTES // 1000} kB. "
            "Install it in an image, or give a file without hashes."
        )
    return script


def script(settings: EnvSettings) -> list[str]:
    lines = _of_project(project) if (project := settings["requirements_file"] or {}).get("requirements") else []
    if settings["pip_packages"]:
        lines.append(f"{_INSTALL} {shlex.join(settings['pip_packages'])}")
    if settings["pool_pip_packages"]:
        # What every pod has so far keeps its version.
        lines.append('python -m pip list --format=freeze >"$pin"')
        lines.append(f"{_INSTALL} {shlex.join(settings['pool_pip_packages'])}")
    return ["pin=$(mktemp)", _KEEP_RAY, *lines] if lines else []
