"""Has uv pin pip's packages for one platform: those of every node, and those of the pools that add some."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from .._core import requirements, versions
from .._core.requirements import Line
from .._core.settings import Project
from .._system.records import Lock
from .._system.system import HostError
from . import conda_lock, locked_wheels
from . import project as projects
from .uv import Uv

_SHOWN = 12


class Resolver:
    """`folder` is for its scratch files. `supplied` are the folders of conda's packages, which pip must accept."""

    def __init__(
        self, uv: Uv, lock: Lock, project: Project, target: str, glibc: str, supplied: Sequence[Path], folder: Path
    ) -> None:
        self._uv, self._lock, self._project, self._target, self._folder = uv, lock, project, target, folder
        self._options = ["--no-header", "--no-annotate", "--emit-index-annotation"]
        self._options += locked_wheels.target_options(lock["python"], target, glibc)
        stubs = conda_lock.as_wheels(supplied, folder)
        self._constraints = [f"{name} @ {wheel.as_uri()}" for name, wheel in stubs.items()]
        is_first = not any("pip" in entry for entry in lock["platforms"].values())
        in_a_range = is_first and not lock["inputs"]["ray"] and "ray" in project
        self._chooses_ray = in_a_range or conda_lock.chooses_ray(lock, stubs)
        self._own = projects.lines_of(project)
        self._locked: list[Line] = []
        if project.get("locked") and self._own:
            # This only picks the lock's entries for this platform.
            self._locked = self._compile(self._own, (), "", "--no-deps")
            if not self._locked:
                raise HostError(
                    f"ray_requirements_file has no package for Python {lock['python']} on {target}, so it was locked "
                    "for another platform. Lock it for this one too."
                )
            self._constraints += [line.text for line in self._locked]
            self._own = [line for line in self._locked if line.index_url]

    def _failure(self, wanted: Sequence[Line]) -> str:
        names = ["ray_requirements_file"] * bool(self._project) + ["ray_pip_packages", "ray_pool_pip_packages"]
        names += ["ray_conda_packages", "ray_conda_file"] * ("conda" in self._lock["inputs"])
        listed = ", ".join(line.text for line in wanted[:_SHOWN]) + " and more" * (len(wanted) > _SHOWN)
        return (
            f"Cannot resolve {listed} for Python {self._lock['python']} on {self._target}. "
            f"Check {', '.join(names)}, ray_version and the package index"
        )

    def _compile(self, wanted: Sequence[Line], fixed: Iterable[str], preferred: str, *flags: str) -> list[Line]:
        uv, files, options = projects.inputs(
            self._uv, self._project, self._folder, wanted, [*self._constraints, *fixed]
        )
        pins = self._folder / "pins.txt"
        pins.write_text(preferred, "utf-8")
        uv.run(
            ["pip", "compile", *files, "--output-file", pins, *self._options, *options, *flags], self._failure(wanted)
        )
        found = requirements.parse(re.sub(r"\s+# from ", "  # from ", pins.read_text("utf-8")))
        own = projects.indexes_of(self._project)
        urls = (requirements.plain_url(line.index_url) for line in found)
        return [Line(line.text, (), url if url in own else "") for line, url in zip(found, urls)]

    def resolve(self, added: Sequence[str], fixed: str = "", preferred: str = "") -> str:
        """The pins for a node with these `added` packages. They keep to `fixed`, and try to keep `preferred`."""
        lock, ray = self._lock, f"=={self._lock['ray']}"
        preferred = requirements.as_text(line.text for line in requirements.parse(preferred))
        if self._chooses_ray:
            ray, preferred = f">={versions.OLDEST_RAY}", f"{preferred}ray{ray}\n"
        wanted = [*map(Line, (f"ray[default]{ray}", *lock["inputs"]["pip"], *added)), *self._own]
        constraints, found = [line.text for line in requirements.parse(fixed)], None
        # pip is added for runtime environments and setup commands, but a wheel folder that lacks it is accepted.
        with contextlib.suppress(HostError):
            found = self._compile([*wanted, Line("pip")], constraints, preferred)
        pins = {line.name: line for line in (*(found or self._compile(wanted, constraints, preferred)), *self._locked)}
        if self._chooses_ray and (chosen := re.match(r"ray(?:==| @ .*/ray-)([^-\s]+)", pins["ray"].text)):
            lock["ray"], self._chooses_ray = chosen[1], False
        return self._as_text(line for line in pins.values() if self._folder.as_uri() not in line.text)

    def _as_text(self, pins: Iterable[Line]) -> str:
        """With the hashes that the file gives."""
        hashes: dict[str, tuple[str, ...]] = {}
        for line in (*projects.lines_of(self._project), *requirements.parse(self._project.get("constraints", ""))):
            hashes[line.name] = tuple(dict.fromkeys((*hashes.get(line.name, ()), *line.hashes)))
        text = requirements.as_text(line._replace(hashes=hashes.get(line.name, ())) for line in pins)
        if re.search(r"://[^/\s]+:[^/\s]+@", text):
            raise HostError("A package's URL holds a password, which the lock would store. Put it in ~/.netrc instead.")
        return text
