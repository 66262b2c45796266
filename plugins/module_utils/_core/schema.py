"""Settings declared once, as fields of frozen dataclasses.

A field made by `setting` carries its kind and its description. The kinds are plain data, so the same declaration
serves the parser here and anything that describes the file, such as a JSON Schema.
"""

from __future__ import annotations

import dataclasses
import ipaddress
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from . import values
from .values import InputError, refuse

S = TypeVar("S", bound="Settings")


class Kind(Protocol):
    def parse(self, path: str, value: Any) -> Any: ...


@dataclass(frozen=True)
class Text:
    pattern: str = r".+"
    fix: str = "Give one line of text"

    def parse(self, path: str, value: Any) -> str:
        # Joining the characters drops what a YAML loader attached to the text, such as leave to run it as a template.
        text = "".join(list(values.text(path, value))).strip()
        if not re.fullmatch(self.pattern, text):
            raise refuse(path, text, self.fix)
        return text


@dataclass(frozen=True)
class Name:
    def parse(self, path: str, value: Any) -> str:
        return Text().parse(path, values.name(path, value))


@dataclass(frozen=True)
class Choice:
    choices: tuple[str, ...]

    def parse(self, path: str, value: Any) -> str:
        spelt = {choice.lower(): choice for choice in self.choices}
        return values.choice(path, spelt.get(str(value).lower(), value), self.choices)


@dataclass(frozen=True)
class Flag:
    def parse(self, path: str, value: Any) -> bool:
        return values.flag(path, value)


@dataclass(frozen=True)
class Count:
    low: int = 0
    high: int | None = None

    def parse(self, path: str, value: Any) -> int:
        return values.count(path, value, self.low, self.high)


@dataclass(frozen=True)
class Number:
    def parse(self, path: str, value: Any) -> float:
        try:
            number = float(str(value))
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise refuse(path, value, "Use a number")
        return number


@dataclass(frozen=True)
class Cidr:
    def parse(self, path: str, value: Any) -> str:
        try:
            return str(ipaddress.IPv4Network(values.text(path, value).strip()))
        except ValueError:
            raise refuse(path, value, "Use an IPv4 range with no host bits set, such as 203.0.113.0/24") from None


@dataclass(frozen=True)
class Anything:
    def parse(self, path: str, value: Any) -> Any:
        return value


@dataclass(frozen=True)
class ListOf:
    """One value stands for a list of one."""

    item: Kind
    may_be_empty: bool = True

    def parse(self, path: str, value: Any) -> tuple[Any, ...]:
        if not isinstance(value, (list, tuple)):
            return (self.item.parse(path, value),)
        if not value and not self.may_be_empty:
            raise refuse(path, [], "Give at least one value, or leave the key out")
        return tuple(self.item.parse(f"{path}[{index}]", item) for index, item in enumerate(value))


@dataclass(frozen=True)
class MapOf:
    key: Kind
    value: Kind

    def parse(self, path: str, value: Any) -> dict[str, Any]:
        parsed = {}
        for key, item in values.mapping(path, value).items():
            if item is not None or isinstance(self.value, Section):
                parsed[self.key.parse(f"A key of {path}", key)] = self.value.parse(f"{path}.{key}", item)
        return parsed


@dataclass(frozen=True)
class Section:
    settings: type[Settings]

    def parse(self, path: str, value: Any) -> Settings:
        return self.settings.parse(value, path)


def setting(kind: Kind, doc: str, default: Any = None, *, required: bool = False) -> Any:
    """Declare a field. `default` is written as a user would write it."""
    return dataclasses.field(
        default_factory=lambda: None if default is None else kind.parse("default", default),
        metadata={"kind": kind, "doc": doc, "default": default, "required": required},
    )


def child(path: str, key: str) -> str:
    return f"{path}.{key}" if path else key


@dataclass(frozen=True)
class Settings:
    """A map of declared keys. A key with no value counts as left out."""

    @classmethod
    def parse(cls: type[S], raw: Any, path: str = "", also_known: Iterable[str] = ()) -> S:
        """`also_known` are keys that somebody else reads: they are skipped, and offered for misspellings."""
        given = values.mapping(path or "The cluster file", {} if raw is None else raw)
        fields = {field.name: field.metadata for field in dataclasses.fields(cls)}
        known = [*fields, *also_known]
        for key in given:
            if key not in known:
                close = values.nearest(key, known)
                hint = f"Did you mean {close}?" if close else f"The keys here are: {', '.join(fields)}."
                raise InputError(f"{child(path, key)} is not a known key. {hint}")
        parsed = {}
        for key, declared in fields.items():
            if given.get(key) is not None:
                parsed[key] = declared["kind"].parse(child(path, key), given[key])
            elif declared["required"]:
                raise InputError(f"{child(path, key)} is missing. Set it: {declared['doc']}")
        result = cls(**parsed)
        result.check(path)
        return result

    def check(self, path: str) -> None:
        """Refuse values that are each valid but do not go together."""

    def plain(self) -> dict[str, Any]:
        """Dicts, lists and scalars that parse back to an equal value."""
        items = ((field.name, getattr(self, field.name)) for field in dataclasses.fields(self))
        return {key: _plain(value) for key, value in items if value is not None}


def _plain(value: Any) -> Any:
    if isinstance(value, Settings):
        return value.plain()
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_plain(item) for item in value]
    return "".join(list(value)) if isinstance(value, str) else value


def keys(settings: type[Settings], path: str = "") -> Iterator[str]:
    """The dotted name of every key, with NAME where the user chooses one."""
    for field in dataclasses.fields(settings):
        kind, here = field.metadata["kind"], child(path, field.name)
        yield here
        if isinstance(kind, MapOf):
            kind, here = kind.value, f"{here}.NAME"
        if isinstance(kind, ListOf):
            kind = kind.item
        if isinstance(kind, Section):
            yield from keys(kind.settings, here)
