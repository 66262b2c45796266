"""Reading, comparing and merging Resource Manager's JSON."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from .._cloud.data import dig
from .._cloud.model import Change


def part(resource_id: str, key: str) -> str:
    """The segment after `key` in a resource id; empty if there is none."""
    segments = resource_id.strip("/").split("/")
    return next((value for name, value in zip(segments[::2], segments[1::2]) if name.lower() == key.lower()), "")


def region(name: str) -> str:
    """Azure answers with either `West US 2` or `westus2`."""
    return name.replace(" ", "").lower()


def _unless_absent(item: Any) -> Any:
    return None if isinstance(item, dict) and item.get("properties", {}) is None else item


def pruned(value: Any) -> Any:
    """In a wanted body None means "must be absent", and is not sent. So does a named entry with no properties."""
    if isinstance(value, Mapping):
        return {key: pruned(item) for key, item in value.items() if item is not None}
    return [pruned(item) for item in value if _unless_absent(item) is item] if isinstance(value, list) else value


def _named(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict) and "name" in item for item in value)


def _mismatches(have: Any, want: Any, path: tuple[str, ...]) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(want, dict):
        for key, item in want.items():
            yield from _mismatches(dig(have, key), item, path if key == "properties" else (*path, key))
    elif _named(want):
        existing = {item.get("name"): item for item in have or []}
        for item in want:
            yield from _mismatches(existing.get(item["name"]), _unless_absent(item), (*path, item["name"]))
    elif isinstance(want, list) and isinstance(have, list) and len(have) == len(want):
        for index, item in enumerate(want):
            yield from _mismatches(have[index], item, (*path, str(index)))
    elif have != want and not (str(want).startswith("/subscriptions/") and str(have).lower() == str(want).lower()):
        yield ".".join(path), have, want


def changes(subject: str, have: Mapping[str, Any] | None, want: dict[str, Any]) -> list[Change]:
    """Where `have` falls short of `want`. What Azure or anybody else has added does not count."""
    if have is None:
        return [Change(subject, "", None, "present")]
    found = [Change(subject, *mismatch) for mismatch in _mismatches(have, {**want, "location": have["location"]}, ())]
    if dig(have, "properties", "provisioningState") == "Failed":
        found.append(Change(subject, "state", "Failed", "Succeeded"))
    return found


def merged(have: Any, want: Any) -> Any:
    """A body that updates a resource and keeps what others added: a PUT removes all that it leaves out."""
    if isinstance(have, dict) and isinstance(want, dict):
        return pruned({**have, **{key: merged(have.get(key), item) for key, item in want.items()}})
    if _named(have) and _named(want):
        wanted = {item["name"]: _unless_absent(item) for item in want}
        return list(merged({item["name"]: item for item in have}, wanted).values())
    return pruned(want)
