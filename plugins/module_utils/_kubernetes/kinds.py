"""Kubernetes' own kinds of values, for the cluster file."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from .._core import values
from .._core.schema import Kind, MapOf, Text
from .._core.values import refuse

_DNS = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
_WORD = r"[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?"
_AMOUNT = r"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,2}|[KMGTPE]i|[numkMGTPE])?"
_FACTORS = {
    **{f"{letter}i": Decimal(1024) ** power for power, letter in enumerate("KMGTPE", start=1)},
    **{letter: Decimal(1000) ** power for power, letter in enumerate("num_kMGTPE", start=-3)},
}

DNS_LABEL = Text(_DNS, "Use up to 63 lower-case letters, digits and inner hyphens")
DNS_NAME = Text(rf"{_DNS}(\.{_DNS})*", "Use lower-case letters, digits, inner hyphens and dots")
KEY = Text(rf"({_DNS}(\.{_DNS})*/)?{_WORD}", "Use a Kubernetes label's syntax, such as example.com/name")
LABEL = Text(f"({_WORD})?", "Use up to 63 letters, digits, dots, hyphens and underscores, in quotes if it is true")
LABELS = MapOf(KEY, LABEL)


def amount(quantity: Any) -> Decimal | None:
    """The number that a quantity such as `500m` or `4Gi` stands for."""
    parts = re.fullmatch(_AMOUNT, str(quantity))
    if not parts:
        return None
    unit = parts[2] or "_"
    return Decimal(parts[1]) * _FACTORS[unit] if unit in _FACTORS else Decimal(parts[0])


@dataclass(frozen=True)
class Quantity(Text):
    """Also takes `4GiB` and `4GB`, as the `ray_*` variables do."""

    pattern: str = _AMOUNT + "B?"
    fix: str = "Use a Kubernetes quantity, such as 2, 500m or 4Gi"

    def parse(self, path: str, value: Any) -> str:
        return super().parse(path, value).removesuffix("B")


class Word(Kind):
    """Any scalar, as the text that Kubernetes wants of it."""

    def parse(self, path: str, value: Any) -> str:
        return str(value).lower() if isinstance(value, bool) else "".join(list(values.text(path, value)))


class Fields(Kind):
    """A piece of a manifest. The API server validates its keys."""

    def json_schema(self) -> dict[str, Any]:
        return {"type": "object"}

    def parse(self, path: str, value: Any) -> dict[str, Any]:
        return {"".join(list(key)): _data(f"{path}.{key}", item) for key, item in values.mapping(path, value).items()}


def _data(path: str, value: Any) -> Any:
    if isinstance(value, Mapping):
        return Fields().parse(path, value)
    if isinstance(value, (list, tuple)):
        return [_data(f"{path}[{index}]", item) for index, item in enumerate(value)]
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        return "".join(list(value))
    if isinstance(value, (int, float)):
        return int(value) if isinstance(value, int) else float(value)
    raise refuse(path, str(value), "Put it in quotes")
