"""Parsers for values as people type them.

Each takes the setting's name and its raw value, and returns the typed value or raises InputError.
Text is accepted wherever a number or a flag is, because `-e count=4` and INI inventories give text.
"""

from __future__ import annotations

import difflib
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any

_UNITS = {"": 1, "b": 1}
for _power, _letter in enumerate("kmgt", start=1):
    _UNITS.update({f"{_letter}b": 1000**_power, f"{_letter}ib": 1024**_power, f"{_letter}i": 1024**_power})

FLAGS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}

# A name must fit into the account `ray-NAME`, and Linux allows 32 characters for that.
MAX_NAME = 28
NAME = rf"[a-z]([a-z0-9-]{{0,{MAX_NAME - 2}}}[a-z0-9])?"


class InputError(ValueError):
    """Bad input. The message names the setting, the value and the fix."""


def refuse(setting: str, value: Any, fix: str) -> InputError:
    """The error for one bad value; `fix` is a sentence without its full stop."""
    return InputError(f"{setting} is {value!r}. {fix}.")


def listed(names: Sequence[str], most: int = 20) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def nearest(word: str, known: Iterable[str]) -> str | None:
    """The known name that `word` most likely stands for, if any is close."""
    matches = difflib.get_close_matches(word, list(known), n=1, cutoff=0.6)
    return matches[0] if matches else None


def text(setting: str, value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, (str, int, float)) or "\0" in str(value):
        raise refuse(setting, value, "Give text, in quotes if YAML would read it as something else")
    return str(value)


def name(setting: str, value: Any) -> str:
    if not isinstance(value, str) or not re.fullmatch(NAME, value):
        raise refuse(
            setting, value, f"Use up to {MAX_NAME} lower-case letters, digits and inner hyphens, starting with a letter"
        )
    return str(value)


def flag(setting: str, value: Any) -> bool:
    try:
        return FLAGS[str(value).strip().lower()]
    except KeyError:
        raise refuse(setting, value, "Use true or false") from None


def count(setting: str, value: Any, low: int = 0, high: int | None = None) -> int:
    digits = re.fullmatch(r"\s*(-?[0-9]{1,20})(\.0*)?\s*", str(value))
    if not digits or int(digits[1]) < low or (high is not None and int(digits[1]) > high):
        bounds = f"of {low} or more" if high is None else f"from {low} to {high}"
        raise refuse(setting, value, f"Use a whole number {bounds}")
    return int(digits[1])


def size(setting: str, value: Any, low: int = 0) -> int:
    """Bytes, from a number or from text such as `4GiB` or `500 MB`."""
    parts = re.fullmatch(r"\s*([0-9]+(?:\.[0-9]+)?)\s*([a-z]*)\s*", str(value).lower())
    if not parts or parts[2] not in _UNITS:
        raise refuse(setting, value, "Use a number of bytes, or a size such as 500MB or 4GiB")
    amount = int(Decimal(parts[1]) * _UNITS[parts[2]])
    if amount < low:
        raise refuse(setting, value, f"Use at least {-(-low // 2**20)}MiB (a bare number counts bytes)")
    return amount


def choice(setting: str, value: Any, choices: Iterable[str]) -> str:
    allowed = list(choices)
    if value not in allowed:
        raise refuse(setting, value, f"Use one of: {', '.join(allowed)}")
    return str(value)


def _from_json(value: Any, opener: str) -> Any:
    if isinstance(value, str) and value.lstrip().startswith(opener):
        try:
            return json.loads(value)
        except ValueError:
            pass
    return value


def texts(setting: str, value: Any) -> list[str]:
    """A list of text. One piece of text stands for a list of one."""
    value = _from_json(value, '["') if value != "[]" else []
    items = value if isinstance(value, (list, tuple)) else [value]
    return [text(f"{setting}[{index}]", item) for index, item in enumerate(items)]


def mapping(setting: str, value: Any) -> dict[str, Any]:
    value = _from_json(value, "{")
    if not isinstance(value, Mapping):
        raise refuse(setting, value, 'Give a map, such as {"name": "value"}')
    return {str(key): item for key, item in value.items()}


def refuse_fraction(setting: str, value: Any) -> None:
    """For a value that must stay text, and may be secret."""
    if isinstance(value, float):
        raise InputError(f"{setting} was read as a fraction, which turns 1.10 into 1.1. Put it in quotes.")


def variables(setting: str, value: Any) -> dict[str, str]:
    """Environment variables. Their values may be secret, so no error shows one."""
    found = _from_json(value or {}, "{")
    if not isinstance(found, Mapping):
        raise InputError(f'{setting} is not a map. Give one, such as {{"NAME": "value"}}.')
    for key, item in found.items():
        if isinstance(key, bool):
            raise InputError(f"A key of {setting}, such as ON or NO, was read as {str(key).lower()}. Put it in quotes.")
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", str(key)):
            raise refuse(f"A key of {setting}", key, "Use letters, digits and underscores")
        if str(key).startswith(("RAY_AUTH_TOKEN", "RAY_AUTH_MODE", "RAYFLEET_NODE")):
            raise InputError(f"{setting} sets {key}, which rayfleet manages. Use ray_auth_token or ray_auth_mode.")
        if key == "RAY_grpc_enable_http_proxy" and str(item).lower() in ("1", "true"):
            raise InputError(f"{setting} turns on {key}, with which Ray would send its token to a proxy. Remove it.")
        refuse_fraction(f"{setting}.{key}", item)
        if not isinstance(item, (str, int)) or "\0" in str(item):
            raise InputError(f"{setting}.{key} is not text. Put it in quotes.")
    return {str(key): str(item).lower() if isinstance(item, bool) else str(item) for key, item in found.items()}
