"""Finds or downloads uv, on a host that may not even have pip, and runs it."""

from __future__ import annotations

import html
import io
import os
import platform
import re
import subprocess
import sys
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

from .._core import versions
from .._system.download import fetch, save_program
from .._system.system import HostError, run, which
from .index import Sources


def _links(place: str, sources: Sources) -> list[str]:
    folder = Path(place.removeprefix("file://"))
    if folder.is_dir():
        return [str(path) for path in folder.iterdir()]
    page = fetch(place, sources.env).decode(errors="replace")
    links = [urljoin(place, html.unescape(link)) for link in re.findall(r"""href=["']([^"']+)""", page)]
    # An absolute link to the index's own host needs the index's login too.
    login, _, host = urlsplit(place).netloc.rpartition("@")
    return [link.replace(f"://{host}/", f"://{login}@{host}/", 1) if login else link for link in links]


def _file_of(link: str) -> str:
    return unquote(urlsplit(link).path).rpartition("/")[2]


def choose_wheel(links: Sequence[str], system: str, machine: str) -> str | None:
    """The tested release's wheel for this host, else the newest."""
    family = "macosx" if system == "Darwin" else "manylinux"
    wheels = {}
    for link in links:
        if match := re.fullmatch(rf"uv-([0-9.]+)-py3-none-{family}\S*_{machine}\.whl", _file_of(link)):
            wheels[match[1]] = link
    return wheels.get(versions.UV) or wheels.get(max(wheels, key=versions.numbers, default=""))


class Uv:
    def __init__(self, cache: Path, sources: Sources, wheels: Path | None = None) -> None:
        """If uv must be downloaded, its wheel stays in the folder `wheels`."""
        self.cache, self._wheels = cache, wheels
        self.sources = sources
        own = cache / "bin" / "uv"
        found = [path for path in (own, Path(sys.executable).with_name("uv")) if path.exists()]
        self.program = found[0] if found else which("uv") or self._download(own)

    def _download(self, path: Path) -> Path:
        problems = []
        for place in self.sources.links + [url.rstrip("/") + "/uv/" for url in self.sources.indexes]:
            try:
                link = choose_wheel(_links(place, self.sources), platform.system(), platform.machine())
            except HostError as error:
                problems.append(str(error))
                continue
            if link:
                content = fetch(link, self.sources.env, link.partition("#sha256=")[2])
                if self._wheels:
                    (self._wheels / _file_of(link)).write_bytes(content)
                with zipfile.ZipFile(io.BytesIO(content)) as wheel:
                    save_program(path, wheel.read(next(name for name in wheel.namelist() if name.endswith("/uv"))))
                return path
        fix = f"No wheel of uv for {platform.machine()} was found. Check ray_pip_index_url, or add uv to ray_wheel_dir."
        raise HostError("\n".join([fix, *problems]))

    def run(self, arguments: Sequence[Any], failure: str | None, **options: Any) -> subprocess.CompletedProcess[str]:
        env = {
            "UV_CACHE_DIR": str(self.cache / "uv"),
            "UV_PYTHON_DOWNLOADS": "never",
            "UV_SYSTEM_CERTS": "1",
            "UV_HTTP_TIMEOUT": os.environ.get("UV_HTTP_TIMEOUT", "120"),
            "NO_COLOR": "1",
        }
        flags = self.sources.flags if arguments[0] == "pip" else []
        return run([self.program, "--quiet", *arguments, *flags], failure, env={**env, **self.sources.env}, **options)
