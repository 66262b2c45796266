"""Requirements and versions found in another tool's commands, as our variables."""

from __future__ import annotations

import re
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from ...module_utils._core import versions
from .report import Item

_RAY_WHEEL = re.compile(r"(?i)^\S*/ray-[0-9][^\s/]*\.whl")


def _parse(word: str) -> Requirement | None:
    """None unless `word` asks an index for a package on every platform, so not for a file, a URL or a marker."""
    if ";" in word or "@" in word or word.endswith((".whl", ".gz", ".zip")):
        return None
    try:
        return Requirement(word)
    except InvalidRequirement:
        return None


def name_of(word: str) -> str | None:
    found = _parse(word)
    return canonicalize_name(found.name) if found else None


def _ray_extras(word: str) -> list[str] | None:
    """None if `word` is not Ray. Its version is left out here, since that may be a shell's variable or a URL."""
    for text in (word, _RAY_WHEEL.sub("ray", word)):
        if (found := _parse(re.split("[<>=!~@]", text)[0])) and found.name.lower() == "ray":
            return sorted(found.extras)
    return None


def is_ray(word: str) -> bool:
    return _ray_extras(word) is not None


def _pinned(word: str) -> Version | None:
    """The release that `==` names. `2.9.*` counts as 2.9."""
    found = _parse(word)
    if not found or [each.operator for each in found.specifier] != ["=="]:
        return None
    version = Version(next(iter(found.specifier)).version.removesuffix(".*"))
    return version if len(version.release) in (2, 3) and str(version) == version.base_version else None


def add(word: str, variables: dict[str, Any]) -> None:
    """A later requirement replaces an earlier one for its package, as a second `pip install` would."""
    listed = variables.setdefault("ray_pip_packages", [])
    if word in listed:
        return
    if (new := _parse(word)) and new.specifier:
        for index, each in enumerate(listed):
            if (old := _parse(each)) and old.specifier and name_of(each) == name_of(word):
                listed[index] = word
                return
    listed.append(word)


def add_ray(word: str, item: Item, variables: dict[str, Any]) -> None:
    if extras := [name for name in _ray_extras(word) or () if name != "default"]:
        add(f"ray[{','.join(extras)}]", variables)
        item.changed(f"ray_pip_packages: ray[{','.join(extras)}]")
    pin = _pinned(word)
    if pin and not versions.too_old(str(pin)):
        variables["ray_version"] = f"{pin.major}.{pin.minor}.{pin.micro}"
        item.changed(f"ray_version: {variables['ray_version']}")
    elif pin:
        why = f"Ray {pin} is older than {versions.OLDEST_RAY}, the first with tokens"
        item.changed(f"{why}, so the cluster gets {versions.RAY}", warn=True)
    elif ".whl" in word or "@" in word:
        item.changed(f"Ray's nightly or custom wheel gives way to release {versions.RAY}; see ray_version", warn=True)
    else:
        item.changed(f"rayfleet installs Ray itself: {versions.RAY}, or ray_version")


def python_problem(version: str) -> str | None:
    if versions.minor(version) in versions.HOST_PYTHONS:
        return None
    return f"Python {version} cannot run Ray {versions.RAY}, which needs {versions.HOST_PYTHONS[0]} or newer"


def warn_of_old_python(name: str, item: Item) -> None:
    """The Data Science VM's environments, and many of people's own, have their Python in their name."""
    found = re.search(r"py(?:thon)?([23])\.?([0-9]{1,2})(?![0-9])", name)
    if found and (problem := python_problem(f"{found[1]}.{found[2]}")):
        item.warn(f"{problem}, and the name {name} suggests it. Change ray_conda_env, or remove it to get a new Python")
