"""What a cloud exports, and how it is found by name."""

from __future__ import annotations

from dataclasses import dataclass

from .._core import providers, values
from .spec import Cluster


@dataclass(frozen=True)
class Provider:
    name: str
    spec: type[Cluster]
    cloud: type


def load(name: str) -> Provider:
    """This imports none of the cloud's libraries: they are imported when it is first called."""
    found: Provider = providers.module(values.choice("provider", name, tuple(providers.TITLES)), "provider").PROVIDER
    return found
