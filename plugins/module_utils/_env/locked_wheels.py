"""The wheel files behind a lock's pins, which hosts can pass to each other, and a host's folder of them.

The lock has their names and hashes. It has no URLs, since those may hold a secret, and an index may move.
"""

from __future__ import annotations

import contextlib
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from .._core import requirements, versions
from .._core.requirements import Line
from .._core.settings import Project
from .._launcher import trees
from .._system.records import PlatformPins
from .._system.system import HostError
from . import project as projects
from .index import Sources
from .uv import Uv

# uv lists the wheels that fit the platform, and chooses among them when it installs. An old uv lists all platforms'.
_MOST_OF_A_PACKAGE = 3
# The glibc versions that uv has a target for.
_MANYLINUX = (17, 28, *range(31, 41))
_LISTED = re.compile(r'url = "([^"]+)"[^}]*sha256 = "([0-9a-f]{64})"')


class Wheel(NamedTuple):
    file: str
    sha256: str

    @property
    def package(self) -> str:
        return Line(self.file.partition("-")[0]).name


def target_options(python: str, platform: str, glibc: str) -> list[str]:
    """Has `uv pip compile` resolve for another host."""
    options = ["--python", sys.executable, "--python-version", python]
    if not platform.startswith("Linux"):
        return options
    level = max(level for level in _MANYLINUX if level <= max(versions.numbers(glibc)[1], 17))
    return [*options, "--python-platform", f"{platform.partition('-')[2]}-manylinux_2_{level}"]


def _compile(uv: Uv, project: Project, lines: Sequence[Line], target: Sequence[str]) -> str:
    with trees.temporary() as folder:
        uv, files, options = projects.inputs(uv, project, Path(folder), lines)
        command = ["pip", "compile", *files, "--no-deps", "--format=pylock.toml", *target, *options]
        return uv.run(command, None).stdout


def find(uv: Uv, project: Project, pins: str, target: Sequence[str]) -> dict[Wheel, str]:
    """The URLs of the pins' wheels and of uv's own. If an index states no hash, uv downloads the wheel for it."""
    lines = [line for line in requirements.parse(pins) if " @ " not in line.text]
    # As for a host that downloads uv by itself: the tested release, else the newest. An index need have neither.
    tries = ([*lines, Line(f"uv=={versions.UV}")], [*lines, Line("uv")], lines)
    found = {}
    for package in next(filter(None, (_compile(uv, project, each, target) for each in tries)), "").split("[[")[1:]:
        listed = _LISTED.findall(package.partition("\nwheels = ")[2])
        for url, sha256 in listed if len(listed) <= _MOST_OF_A_PACKAGE else ():
            file = unquote(urlsplit(url).path).rpartition("/")[2]
            if url.startswith("http") and re.fullmatch(r"\w[\w.+!-]*\.whl", file):
                found[Wheel(file, sha256)] = projects.with_login(url, uv.sources)
    return found


def as_text(wheels: Iterable[Wheel]) -> str:
    return "".join(f"{wheel.file} {wheel.sha256}\n" for wheel in sorted(set(wheels)))


def of(entry: PlatformPins, pins: str) -> list[Wheel]:
    """The wheels of the packages that these pins name."""
    needed = {line.name for line in requirements.parse(pins)}
    listed = (Wheel(*line.split()) for line in entry.get("wheels", "").splitlines())
    return [wheel for wheel in listed if wheel.package in needed]


def folder_in(cache: Path) -> Path:
    """The wheels stay there, since uv would unpack a package again for the next environment if its file were new."""
    return cache / "wheels"


def install(cache: Path, project: Project, python: Path, entry: PlatformPins, pins: str) -> None:
    """Install the pins whose wheels are here and have the lock's hashes. All else is left for the index."""
    folder, wheels, lines = folder_in(cache), of(entry, pins), []
    for line in requirements.parse(pins):
        its = [wheel for wheel in wheels if wheel.package == line.name]
        if its and " @ " not in line.text and all((folder / wheel.file).exists() for wheel in its):
            lines.append(Line(line.text, line.hashes or tuple(f"sha256:{wheel.sha256}" for wheel in its)))
    if lines:
        with contextlib.suppress(HostError):
            projects.install(Uv(cache, Sources(links=[str(folder)])), project, python, requirements.as_text(lines))
