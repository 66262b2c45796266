"""Points the pip and uv of jobs at the cluster's package source, and gives jobs a `uv` command.

The settings are files that only Ray's account can read, not variables: an index's URL may hold a password, and a
change then needs no restart. The launcher tells pip and uv where the files are.
"""

from __future__ import annotations

import json
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

from .._core.settings import EnvSettings
from .._core.versions import UV
from .._launcher.config import PIP_CONFIG, PROGRAMS, UV_CONFIG
from .._system.changes import Changes
from .._system.layout import SIGNATURE, Layout
from . import index
from .index import PYPI, Sources

_CONNECTION = ("cert", "client-cert", "trusted-host", "proxy", "timeout", "retries")

_FETCH_UV = "import sys; sys.path.insert(0, sys.argv.pop(1)); from node import fetch_uv; fetch_uv.main()"


def _pip_text(found: Sources, connection: Mapping[str, str], no_wheels: Path) -> str:
    """pip also reads the host's files, and an empty value does not undo theirs. So every source is given a value."""
    settings = {**connection, "no-index": str(not found.indexes).lower()}
    settings["find-links"] = " ".join(found.urls or [no_wheels.as_uri()])
    # The environment was installed by uv, which unlike pip takes a plain HTTP source as it is given.
    if plain := [
        urlsplit(url).netloc.rpartition("@")[2] for url in (*found.indexes, *found.urls) if url[:5] == "http:"
    ]:
        settings["trusted-host"] = " ".join(dict.fromkeys([*connection.get("trusted-host", "").split(), *plain]))
    if found.indexes:
        settings["index-url"] = found.indexes[0]
        settings["extra-index-url"] = " ".join(found.indexes[1:] or found.indexes)
    lines = "".join(f"{name} = {' '.join(value.split())}\n" for name, value in settings.items())
    return f"{SIGNATURE}\n[global]\n{lines}\n[install]\n{lines}"


def _uv_text(found: Sources, connection: Mapping[str, str]) -> str:
    settings: dict[str, object] = {"find-links": found.urls, "no-index": not found.indexes}
    if found.indexes[1:]:
        settings["index-strategy"] = "unsafe-best-match"
    if "trusted-host" in connection:
        settings["allow-insecure-host"] = connection["trusted-host"].split()
    if "proxy" in connection:
        settings.update(dict.fromkeys(("http-proxy", "https-proxy"), connection["proxy"]))
    lines = [SIGNATURE, *(f"{name} = {json.dumps(value)}" for name, value in settings.items() if value)]
    for place, url in enumerate(found.indexes):
        lines += ["", "[[index]]", f"url = {json.dumps(url)}", f"default = {json.dumps(not place)}"]
    return "\n".join(lines) + "\n"


def texts(layout: Layout, settings: EnvSettings, index_url: str | None) -> dict[str, str]:
    """Each file's text. It is empty where the program's own settings already name the cluster's source."""
    connection = {name: value for name, value in index.pip_settings().items() if name in _CONNECTION}
    found = index.sources(layout, settings, index_url)
    uv_text = _uv_text(found, connection)
    if not (index_url or settings["wheel_dir"]) and (own := index.uv_settings()):
        found = Sources(own.indexes)
        uv_text = _uv_text(found, connection) if own.text is None else own.text
    if found.indexes == [PYPI] and not (found.links or connection or index_url):
        return dict.fromkeys((PIP_CONFIG, UV_CONFIG), "")
    return {PIP_CONFIG: _pip_text(found, connection, layout.config), UV_CONFIG: uv_text}


def write_uv_command(layout: Layout, python: str, cache: Path, changes: Changes) -> None:
    """It runs the uv in `cache` or beside the host's Python, and else installs one from the cluster's source."""
    present = [*filter(Path.exists, [Path(sys.executable).with_name("uv")]), cache / "bin" / "uv"]
    folder = layout.data / "uv"
    fetch = shlex.join(map(str, [python, "-IBSc", _FETCH_UV, layout.launcher, folder, UV, *present]))
    text = f"""#!/bin/sh
{SIGNATURE}
folder={shlex.quote(str(folder))}
[ -x "$folder/uv" ] || {fetch} </dev/null || exit
# By its bare name, since Ray repeats a driver's `uv run` on the other nodes.
PATH="$folder:$PATH" exec uv "$@"
"""
    changes.write(layout.config / PROGRAMS / "uv", text, 0o755, show=False)
