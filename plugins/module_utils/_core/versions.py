"""The versions that this release was tested with, and how a cluster's are named."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any

from .settings import EnvSettings

RAY = "2.61.0"
OLDEST_RAY = "2.52.0"  # the first with tokens
UV = "0.13.15"
PYTHONS = ("3.10", "3.11", "3.12", "3.13", "3.14")
# The tested Ray has no wheel for 3.10, so a host's own 3.10 counts as too old.
HOST_PYTHONS = PYTHONS[1:]
DEFAULT_PYTHON = "3.12"
# Stands for the latest patch of a series of Python.
LAST_PATCH = 99


def numbers(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in version.split(".") if part.isdigit())


def too_old(version: str, least: str = OLDEST_RAY) -> bool:
    return numbers(version)[:2] < numbers(least)[:2]


def minor(version: str) -> str:
    return ".".join(version.split(".")[:2])


def allows(pythons: Mapping[str, Sequence[int]] | None, version: str) -> bool:
    """`pythons` has the first and last allowed patch of each allowed series. None allows all."""
    if pythons is None or minor(version) not in pythons:
        return pythons is None
    first, last = pythons[minor(version)]
    return all(first <= patch <= last for patch in numbers(version)[2:])


def python_among(pythons: Mapping[str, Sequence[int]] | None) -> str:
    """The allowed Python nearest to the default. It has a patch only where the latest is not allowed."""
    if not pythons:
        return DEFAULT_PYTHON
    series = min(pythons, key=lambda each: abs(numbers(each)[1] - numbers(DEFAULT_PYTHON)[1]))
    return series if pythons[series][1] == LAST_PATCH else f"{series}.{pythons[series][1]}"


def fingerprint(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def lock_inputs(settings: EnvSettings) -> dict[str, Any]:
    """What the user asked for. A lock is resolved once for each distinct set of these, and then kept."""
    return {"ray": settings["version"], "python": settings["python_version"], "pip": sorted(settings["pip_packages"])}
