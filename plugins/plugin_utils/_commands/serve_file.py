"""Reads ray_serve_config into what Serve's HTTP API takes, and the folders of code that go with it."""

from __future__ import annotations

import glob
import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from ...module_utils._core.settings import Settings
from ...module_utils._core.values import InputError, listed, refuse
from ...module_utils._system.network import LOOPBACK
from .._settings import yaml_file
from .._transfer import archive
from .._transfer.working_dir import WorkingDir
from . import job_request

_PORT = 8000
_WORDS = archive.Words("The application's folder", "runtime_env.excludes", "the application")


class ServeFile(NamedTuple):
    config: dict[str, Any]
    # Each runtime_env of the config whose working_dir is on this machine, and that folder.
    code: list[tuple[dict[str, Any], WorkingDir]]


def _map(parent: Any, key: str, where: str) -> dict[str, Any]:
    """The map under a key, which is added if it is absent or empty."""
    parent[key] = parent.get(key) or {}
    if not isinstance(parent[key], dict):
        raise InputError(f"{where}{key} is not a map. Check its indentation.")
    found: dict[str, Any] = parent[key]
    return found


def _maps(value: Any, where: str) -> list[dict[str, Any]]:
    if not isinstance(value, list) or not all(isinstance(each, dict) for each in value):
        raise InputError(f"{where} is not a list of maps. Start each entry with a dash, as `serve build` does.")
    return value


def _load(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """The file as Serve reads it, and with every value as it was typed."""
    text = yaml_file.read(path)
    documents, repeated = yaml_file.load(text)
    if repeated:
        raise InputError(f"It has {listed(repeated)} twice. Keep one.")
    if len(documents) != 1 or not isinstance(documents[0], dict) or not documents[0].get("applications"):
        raise InputError(
            "It is not one map with a list of `applications`. `serve build MODULE:APP` writes such a file."
        )
    try:
        content = next(filter(None, yaml.safe_load_all(text)))
        # YAML has dates, and JSON has none.
        return json.loads(json.dumps(content, default=str)), documents[0]
    except (yaml.YAMLError, ValueError, TypeError):
        raise InputError("It is not plain YAML. Remove tabs and `//` comments, and put dates in quotes.") from None


class _Reader:
    def __init__(self, path: Path, private: Sequence[str]) -> None:
        self.folder = path.parent
        # A change to these would otherwise replace every replica, and they may hold secrets.
        self.private = [path, *(Path(os.path.abspath(each)) for each in private)]
        self.code: list[tuple[dict[str, Any], WorkingDir]] = []

    def _working_dir(self, given: str, excludes: Any, where: str) -> WorkingDir:
        folder = Path(os.path.normpath(self.folder / Path(given).expanduser()))
        if not folder.is_dir():
            raise refuse(f"{where}.working_dir", given, "Give a URL, or a folder's path from this file's folder")
        if not isinstance(excludes, list):
            raise refuse(f"{where}.excludes", excludes, "Give a list of patterns")
        own = [f"/{glob.escape(str(path.relative_to(folder)))}" for path in self.private if folder in path.parents]
        return WorkingDir(folder, archive.job_files(folder, [*map(str, excludes), *own], _WORDS), _WORDS)

    def runtime_env(self, holder: dict[str, Any], typed: dict[str, Any], where: str, default: str | None) -> None:
        found = _map(holder, "runtime_env", where)
        where += "runtime_env"
        if "env_vars" in found and _map(found, "env_vars", f"{where}."):
            found["env_vars"] = typed["runtime_env"]["env_vars"]
            for name in (name for name, value in found["env_vars"].items() if not isinstance(value, str)):
                raise InputError(f"{where}.env_vars.{name} is not text. Put its value in quotes.")
        for key in ("pip", "uv"):
            if isinstance(found.get(key), str):
                found[key] = str(self.folder / Path(found[key]).expanduser())
        job_request.portable(found, where, "working_dir")
        # Ray allows no working_dir beside an image.
        given = found.get("working_dir") or (None if found.keys() & {"image_uri", "container"} else default)
        if given and "://" not in str(given):
            self.code.append((found, self._working_dir(str(given), found.pop("excludes", None) or [], where)))

    def application(self, own: dict[str, Any], typed: dict[str, Any], where: str) -> None:
        own["name"] = typed.get("name") or "default"
        if not own.get("import_path"):
            raise InputError(f"{where}import_path is missing. Give it as MODULE:APP.")
        self.runtime_env(own, typed, where, ".")
        for number, deployment in enumerate(_maps(own.get("deployments") or [], f"{where}deployments")):
            options = deployment.get("ray_actor_options")
            if isinstance(options, dict) and options.get("runtime_env"):
                inner = f"{where}deployments[{number}].ray_actor_options."
                self.runtime_env(options, typed["deployments"][number]["ray_actor_options"], inner, None)

    def config(self, config: dict[str, Any], typed: dict[str, Any]) -> dict[str, Any]:
        http = _map(config, "http_options", "")
        # Through its HTTP API, Serve would listen on every address, and it asks for no token.
        http["host"], port = str(http.get("host") or LOOPBACK), str(http.get("port", _PORT))
        if not port.isdecimal() or not 0 < int(port) < 2**16:
            raise refuse("http_options.port", port, "Give a port from 1 to 65535")
        http["port"] = int(port)
        for number, application in enumerate(_maps(config["applications"], "applications")):
            self.application(application, typed["applications"][number], f"applications[{number}].")
        return config


def check(settings: Iterable[Settings], private: Sequence[str]) -> None:
    """Refuse a file that cannot be deployed, before the run changes anything."""
    for each in settings:
        if each["role"] == "head" and each["serve_config"]:
            read(each["serve_config"], private)


def read(given: str, private: Sequence[str] = ()) -> ServeFile:
    """The file itself and the `private` paths are left out of the code."""
    path = Path(os.path.abspath(os.path.expanduser(given)))
    reader = _Reader(path, private)
    try:
        return ServeFile(reader.config(*_load(path)), reader.code)
    except InputError as error:
        raise InputError(f"ray_serve_config is {given!r}. {error}") from None
