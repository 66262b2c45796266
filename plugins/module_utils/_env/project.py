"""Puts what ray_requirements_file says into uv's terms. The controller has read the file into a `Project`."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from urllib.parse import unquote, urlsplit

from .._core import requirements
from .._core.requirements import Line
from .._core.settings import EnvSettings, Project
from .index import Sources
from .uv import Uv


def of(settings: EnvSettings) -> Project:
    return settings.get("requirements_file") or {}


def lines_of(project: Project) -> list[Line]:
    return requirements.parse(project.get("requirements", ""))


def indexes_of(project: Project) -> set[str]:
    bound = (line.index_url for line in lines_of(project))
    return set(filter(None, [project.get("index"), *project.get("extra_indexes", ()), *bound]))


def with_login(url: str, cluster: Sources) -> str:
    """The login of the cluster's own index is good for every index on the same server."""
    parts = urlsplit(url)
    for own in map(urlsplit, cluster.indexes):
        if own.username and (own.scheme, own.netloc.rpartition("@")[2]) == (parts.scheme, parts.netloc):
            return parts._replace(netloc=own.netloc).geturl()
    return url


def _extended(uv: Uv, **variables: str) -> Uv:
    return Uv(uv.cache, dataclasses.replace(uv.sources, env={**uv.sources.env, **variables}))


def _connected(uv: Uv, project: Project) -> Uv:
    env, added = uv.sources.env, {}
    if links := uv.sources.indexes and project.get("links"):
        urls = [env.get("UV_FIND_LINKS"), *(with_login(link, uv.sources) for link in links)]
        added["UV_FIND_LINKS"] = ",".join(filter(None, urls))
    if hosts := project.get("trusted_hosts"):
        added["UV_INSECURE_HOST"] = " ".join([*env.get("UV_INSECURE_HOST", "").split(), *hosts])
    return _extended(uv, **added)


def searching(uv: Uv, project: Project) -> Uv:
    """uv with the file's indexes. With ray_wheel_dir alone, no index is used."""
    if not uv.sources.indexes:
        return uv
    own = [with_login(project["index"], uv.sources)] if "index" in project else []
    extra = [with_login(url, uv.sources) for url in project.get("extra_indexes", ())]
    if own and extra:
        added = {"UV_DEFAULT_INDEX": own[0], "UV_INDEX": " ".join(extra)}
    elif own or extra:
        # The file's only index may lack Ray, so the cluster's stays behind it.
        added = {"UV_INDEX": " ".join([*own, *extra, *uv.sources.env.get("UV_INDEX", "").split()])}
    else:
        return _connected(uv, project)
    strategy = "unsafe-best-match" if extra and not project.get("first_index") else "first-index"
    return _extended(_connected(uv, project), **added, UV_INDEX_STRATEGY=strategy)


def _pyproject(bound: Sequence[Line], names: dict[str, str]) -> str:
    """Only a pyproject.toml can bind one package to one index. TOML reads these JSON strings and lists as they are."""
    markers: dict[str, dict[str, list[str]]] = {}
    for line in bound:
        markers.setdefault(line.name, {}).setdefault(names[line.index_url], []).append(line.marker)

    def source(index: str, cases: list[str]) -> str:
        marker = json.dumps(" or ".join(f"({case})" for case in cases))
        return f'{{index = "{index}", marker = {marker}}}' if all(cases) else f'{{index = "{index}"}}'

    text = ["[project]", 'name = "ray-requirements-file"', 'version = "0"']
    text += [f"dependencies = {json.dumps([line.text for line in bound])}", "[tool.uv.sources]"]
    text += [f"{name} = [{', '.join(source(*each) for each in found.items())}]" for name, found in markers.items()]
    for url, name in names.items():
        text += ["[[tool.uv.index]]", f'name = "{name}"', f"url = {json.dumps(url)}", "explicit = true"]
    return "\n".join(text)


def inputs(
    uv: Uv, project: Project, folder: Path, wanted: Sequence[Line], constraints: Iterable[Line | str] = ()
) -> tuple[Uv, list[str], list[str]]:
    """Write uv's files into the folder. Return the uv to run, its files of requirements, and its options."""
    bound = [line for line in wanted if line.index_url and uv.sources.indexes]
    names = {url: f"index{number}" for number, url in enumerate(requirements.by_index(bound))}
    texts = {
        "requirements.txt": requirements.as_text(line for line in wanted if line not in bound),
        "pyproject.toml": _pyproject(bound, names) if bound else "",
        "constraints.txt": project.get("constraints", "") + requirements.as_text(constraints),
        "overrides.txt": project.get("overrides", ""),
    }
    texts["constraints.txt"] += requirements.as_text(Line(line.constraint, line.hashes) for line in bound)
    for name, text in texts.items():
        (folder / name).write_text(text, "utf-8")
    files = [str(folder / name) for name in ("requirements.txt", "pyproject.toml") if texts[name]]
    options = [
        f"--{kind}={(folder / kind).as_uri()}.txt" for kind in ("constraints", "overrides") if texts[f"{kind}.txt"]
    ]
    logins = {}
    for url, name in names.items():
        if (parts := urlsplit(with_login(url, uv.sources))).username:
            logins[f"UV_INDEX_{name.upper()}_USERNAME"] = unquote(parts.username)
            logins[f"UV_INDEX_{name.upper()}_PASSWORD"] = unquote(parts.password or "")
    return _extended(searching(uv, project), **logins), files, [*options, *project.get("options", ())]


def install(uv: Uv, project: Project, python: Path, pins: str) -> None:
    """Install just these pins, each from the index that it was resolved on. uv checks every hash that they have."""
    uv, failure = _connected(uv, project), "Cannot install the locked packages"
    if any(line.hashes for line in requirements.parse(pins)):
        failure += ". If a hash differs, check that ray_requirements_file was made for this platform and Python"
    for url, group in requirements.by_index(requirements.parse(pins)).items():
        first = {"UV_INDEX": with_login(url, uv.sources), "UV_INDEX_STRATEGY": "first-index"}
        command = [
            "pip",
            "install",
            "--python",
            python,
            "--no-deps",
            *project.get("options", ()),
            "--requirements",
            "-",
        ]
        installer = _extended(uv, **first) if url and uv.sources.indexes else uv
        installer.run(command, failure, stdin=requirements.as_text(group))
