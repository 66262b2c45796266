"""Collects what a file of requirements says, whatever its format, and checks each piece."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import cast

from packaging.markers import Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from ....module_utils._core import requirements, versions
from ....module_utils._core.requirements import Line
from ....module_utils._core.settings import Project
from ....module_utils._core.values import InputError
from ....module_utils._system.system import without_credentials

# The platforms that Ray is built for, as markers see them.
PLATFORMS = (("linux", "Linux", "x86_64"), ("linux", "Linux", "aarch64"), ("darwin", "Darwin", "arm64"))
_PYPI = r"https://pypi\.(python\.)?org/simple"


def environment(python: str, platform: tuple[str, str, str] = PLATFORMS[0]) -> dict[str, str]:
    """The values of markers on a node with this series of Python."""
    full = f"{python}.{versions.LAST_PATCH}"
    of_python = {"python_version": python, "python_full_version": full, "implementation_version": full}
    of_platform = dict(zip(("sys_platform", "platform_system", "platform_machine"), platform))
    return {**of_python, **of_platform, "extra": ""}


def local_path(what: str) -> InputError:
    return InputError(
        f"{without_credentials(what)} is a path on this machine, which the nodes do not have. Put wheels in "
        "ray_wheel_dir and ask for them by name, and send code with ray_working_dir or ray_git_repos."
    )


def checked_url(url: str) -> str:
    """The URL of one package."""
    if not re.match(r"(\w+\+)?(https?|ssh|git)://", url):
        raise local_path(url)
    if re.search(r"://[^/\s]+:[^/\s]+@|https?://[^/\s]+@", url):
        raise InputError(
            f"{without_credentials(url)} has a login, which would be stored. Put it in the hosts' ~/.netrc."
        )
    return url


def parse(text: str) -> Requirement:
    try:
        return Requirement(text)
    except InvalidRequirement as error:
        problem = str(error).splitlines()[0].rstrip(".")
        raise InputError(
            f"{without_credentials(text)!r} is no requirement: {problem}. Give one such as numpy>=2."
        ) from None


def spelled(wanted: Requirement, *markers: Marker | str | None) -> str:
    """In one spelling, so that a file's layout changes no lock. It applies only where all `markers` hold too."""
    extras = f"[{','.join(sorted(map(canonicalize_name, wanted.extras)))}]" if wanted.extras else ""
    which = f" @ {checked_url(wanted.url)}" if wanted.url else str(wanted.specifier)
    conditions = " and ".join(f"({marker})" for marker in (wanted.marker, *markers) if marker)
    return canonicalize_name(wanted.name) + extras + which + (f" ; {Marker(conditions)}" if conditions else "")


def ray_range(lines: Iterable[Line], python: str) -> str:
    """The releases of Ray that these requirements allow, such as `>=2.55`. Empty if they do not say."""
    allowed = SpecifierSet()
    for wanted in (parse(line.text) for line in lines if line.name == "ray"):
        if not wanted.marker or wanted.marker.evaluate(environment(python)):
            wheel = re.search(r"/ray-([0-9][^-/]*)-[^/]*\.whl", wanted.url or "")
            allowed &= f"=={wheel[1]}" if wheel else wanted.specifier
    return str(allowed)


@dataclass
class Draft:
    """The fields are those of `Project`, which describes them."""

    requirements: list[Line] = field(default_factory=list)
    constraints: list[Line] = field(default_factory=list)
    overrides: list[Line] = field(default_factory=list)
    index: str = ""
    extra_indexes: list[str] = field(default_factory=list)
    first_index: bool = False
    links: list[str] = field(default_factory=list)
    logins: list[str] = field(default_factory=list)
    trusted_hosts: list[str] = field(default_factory=list)
    options: list[str] = field(default_factory=list)
    locked: bool = False
    requires_python: str = ""

    def index_url(self, url: str) -> str:
        """Without its login. PyPI gives nothing, since it stands for the cluster's own source of packages."""
        if not re.match(r"https?://\S+$", url):
            raise local_path(url)
        plain = requirements.plain_url(url)
        if plain != url.rstrip("/"):
            self.logins.append(plain)
        return "" if re.fullmatch(_PYPI, plain) else plain

    def _pythons(self) -> dict[str, list[int]]:
        allowed = SpecifierSet(self.requires_python)
        patches = {
            python: [patch for patch in range(versions.LAST_PATCH + 1) if f"{python}.{patch}" in allowed]
            for python in versions.PYTHONS
        }
        if not any(patches.values()):
            raise InputError(
                f"It requires Python {self.requires_python}, and Ray runs on {versions.PYTHONS[0]} to "
                f"{versions.PYTHONS[-1]}. Change requires-python."
            )
        return {python: [found[0], found[-1]] for python, found in patches.items() if found}

    def finish(self) -> Project:
        kinds = ("requirements", "constraints", "overrides")
        found = {**vars(self), **{kind: requirements.as_text(sorted(set(vars(self)[kind]))) for kind in kinds}}
        if variable := re.search(r"\$\{\w+\}", str(found)):
            raise InputError(
                f"It uses {variable[0]}, whose value would be stored. Only an index's login may be a variable."
            )
        found["pythons"] = self._pythons() if self.requires_python else None
        ranges = {
            python: ray_range(self.overrides, python) or ray_range([*self.requirements, *self.constraints], python)
            for python in versions.PYTHONS
        }
        found["ray"] = any(ranges.values()) and ranges
        return cast(Project, {key: value for key, value in found.items() if value})
