"""The kinds of values, for the keys of a cluster file and for the `ray_*` variables alike.

A kind parses a value, and knows its Python type, its Ansible option and its JSON Schema. A file's keys are fields of
frozen dataclasses, made by `setting`; the variables are declared in plugin_utils/_settings/groups.
"""

from __future__ import annotations

import dataclasses
import ipaddress
import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from . import values
from .values import InputError, refuse

S = TypeVar("S", bound="Spec")
Data = dict[str, Any]
_SCALAR = ["string", "number", "boolean"]
# What JSON may hold for each of Ansible's types. Text is among them, because `-e` gives nothing else.
_JSON_TYPES = {
    **{"str": _SCALAR, "path": _SCALAR, "int": ["integer", "string"], "float": ["number", "string"]},
    **{"list": ["array", *_SCALAR], "dict": ["object", "string"]},
}


class Kind:
    # The type that a role's argument spec gives it.
    ansible = "str"

    def parse(self, path: str, value: Any) -> Any:
        """The typed value, or an InputError that names `path`. The return annotation is the kind's Python type."""
        raise NotImplementedError

    def python(self) -> str:
        return str(self.parse.__annotations__["return"])

    def option(self) -> Data:
        """Its part of an option in a role's argument spec."""
        return {"type": self.ansible, **({"elements": "str"} if self.ansible == "list" else {})}

    def json_schema(self) -> Data:
        """Takes all that `parse` takes. A `pattern` is Python's, for the whole text: tools/json_schema.py converts."""
        return {"type": _JSON_TYPES[self.ansible]} if self.ansible in _JSON_TYPES else {}


@dataclass(frozen=True)
class Text(Kind):
    pattern: str = r".+"
    fix: str = "Give one line of text"

    def parse(self, path: str, value: Any) -> str:
        # Joining the characters drops what a YAML loader attached to the text, such as its trust as a template.
        text = "".join(list(values.text(path, value))).strip()
        if not re.fullmatch(self.pattern, text):
            raise refuse(path, text, self.fix)
        return text

    def json_schema(self) -> Data:
        takes_numbers = any(re.fullmatch(self.pattern, number) for number in ("1", "1.5", "3.12"))
        return {"type": ["string", "number"] if takes_numbers else "string", "pattern": self.pattern}


@dataclass(frozen=True)
class Verbatim(Text):
    """Text that keeps the space around it, and by default may have several lines."""

    pattern: str = r"(?s).*"

    def parse(self, path: str, value: Any) -> str:
        if not re.fullmatch(self.pattern, values.text(path, value)):
            raise refuse(path, value, self.fix)
        return str(value)


class FilePath(Verbatim):
    ansible = "path"


class Name(Kind):
    def parse(self, path: str, value: Any) -> str:
        return Text().parse(path, values.name(path, value))

    def json_schema(self) -> Data:
        return {"type": "string", "pattern": values.NAME}


@dataclass(frozen=True)
class Choice(Kind):
    choices: tuple[str, ...]

    def parse(self, path: str, value: Any) -> str:
        spelt = {choice.lower(): choice for choice in self.choices}
        return values.choice(path, spelt.get(str(value).lower(), value), self.choices)

    def option(self) -> Data:
        return {"type": "str", "choices": list(self.choices)}

    def json_schema(self) -> Data:
        return {"anyOf": [{"enum": list(self.choices)}, {"type": "string", "pattern": "(?i)" + "|".join(self.choices)}]}


class Flag(Kind):
    ansible = "bool"

    def parse(self, path: str, value: Any) -> bool:
        return values.flag(path, value)

    def json_schema(self) -> Data:
        pattern = "(?i)" + "|".join(values.FLAGS)
        return {"type": ["boolean", "integer", "string"], "minimum": 0, "maximum": 1, "pattern": pattern}


@dataclass(frozen=True)
class Count(Kind):
    ansible = "int"
    low: int = 0
    high: int | None = None

    def parse(self, path: str, value: Any) -> int:
        return values.count(path, value, self.low, self.high)

    def json_schema(self) -> Data:
        bounds = {"minimum": self.low, **({} if self.high is None else {"maximum": self.high})}
        return {**super().json_schema(), "pattern": r"-?[0-9]+(\.0*)?", **bounds}


class Number(Kind):
    ansible = "float"

    def parse(self, path: str, value: Any) -> float:
        try:
            number = float(str(value))
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise refuse(path, value, "Use a number")
        return number

    def json_schema(self) -> Data:
        return {**super().json_schema(), "pattern": r"[-+]?[0-9.][0-9._eE+-]*"}


@dataclass(frozen=True)
class Size(Kind):
    """Bytes, as a number or as text such as `4GiB`."""

    ansible = "raw"
    low: int = 0

    def parse(self, path: str, value: Any) -> int:
        return values.size(path, value, self.low)

    def json_schema(self) -> Data:
        return {"type": ["number", "string"], "pattern": r"[0-9.]+\s*[A-Za-z]*"}


@dataclass(frozen=True)
class Cidr(Kind):
    # Whether host bits are refused, or dropped.
    strict: bool = True

    def parse(self, path: str, value: Any) -> str:
        try:
            return str(ipaddress.IPv4Network(values.text(path, value).strip(), self.strict))
        except ValueError:
            wanted = "range with no host bits set" if self.strict else "network"
            raise refuse(path, value, f"Use an IPv4 {wanted}, such as 203.0.113.0/24") from None

    def json_schema(self) -> Data:
        return {"type": "string", "pattern": r"[0-9]+(\.[0-9]+){3}(/[0-9.]+)?"}


class Anything(Kind):
    ansible = "raw"

    def parse(self, path: str, value: Any) -> Any:
        return value


@dataclass(frozen=True)
class Rule(Kind):
    """A value that a function of its own parses. The function's return annotation is the Python type."""

    function: Callable[[str, Any], Any]
    ansible: str = "str"

    def parse(self, path: str, value: Any) -> Any:
        return self.function(path, value)

    def python(self) -> str:
        return str(self.function.__annotations__["return"])


@dataclass(frozen=True)
class Texts(Kind):
    """A list as `-e` can give it: also as JSON text, or as one text that stands for a list of one."""

    ansible = "list"
    item: Kind = Verbatim()

    def parse(self, path: str, value: Any) -> list[str]:
        return [self.item.parse(path, text) for text in values.texts(path, value)]


@dataclass(frozen=True)
class ListOf(Kind):
    """One value stands for a list of one."""

    ansible = "list"
    item: Kind
    may_be_empty: bool = True

    def parse(self, path: str, value: Any) -> tuple[Any, ...]:
        if not isinstance(value, (list, tuple)):
            return (self.item.parse(path, value),)
        if not value and not self.may_be_empty:
            raise refuse(path, [], "Give at least one value, or leave the key out")
        return tuple(self.item.parse(f"{path}[{index}]", item) for index, item in enumerate(value))

    def python(self) -> str:
        return f"list[{self.item.python()}]"

    def json_schema(self) -> Data:
        item = self.item.json_schema()
        return {"anyOf": [{"type": "array", "items": item, **({} if self.may_be_empty else {"minItems": 1})}, item]}


@dataclass(frozen=True)
class MapOf(Kind):
    ansible = "dict"
    key: Kind
    value: Kind

    def parse(self, path: str, value: Any) -> dict[str, Any]:
        parsed = {}
        for key, item in values.mapping(path, value).items():
            if item is not None or isinstance(self.value, Section):
                parsed[self.key.parse(f"A key of {path}", key)] = self.value.parse(f"{path}.{key}", item)
        return parsed

    def json_schema(self) -> Data:
        items = _nullable(self.value.json_schema())
        return {"type": "object", "propertyNames": self.key.json_schema(), "additionalProperties": items}


@dataclass(frozen=True)
class Section(Kind):
    ansible = "dict"
    settings: type[Spec]

    def parse(self, path: str, value: Any) -> Spec:
        return self.settings.parse(value, path)

    def json_schema(self) -> Data:
        fields = {field.name: field.metadata for field in dataclasses.fields(self.settings)}
        properties = {}
        for key, declared in fields.items():
            schema = declared["kind"].json_schema()
            default = {} if declared["default"] is None else {"default": declared["default"]}
            schema = schema if declared["required"] else _nullable(schema)
            properties[key] = {"description": declared["doc"], **default, **schema}
        required = [key for key, declared in fields.items() if declared["required"]]
        return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def _nullable(schema: Data) -> Data:
    if "type" in schema:
        types = schema["type"]
        return {**schema, "type": [*([types] if isinstance(types, str) else types), "null"]}
    return {"anyOf": [*schema.get("anyOf", [schema]), {"type": "null"}]} if schema else schema


def setting(kind: Kind, doc: str, default: Any = None, *, required: bool = False) -> Any:
    """Declare a field. `default` is written as a user would write it."""
    return dataclasses.field(
        default_factory=lambda: None if default is None else kind.parse("default", default),
        metadata={"kind": kind, "doc": doc, "default": default, "required": required},
    )


def child(path: str, key: str) -> str:
    return f"{path}.{key}" if path else key


@dataclass(frozen=True)
class Spec:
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
    if isinstance(value, Spec):
        return value.plain()
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_plain(item) for item in value]
    return "".join(list(value)) if isinstance(value, str) else value
