"""Polyaxon's `{{ name }}`. Values that the file itself gives are put in. Nothing is ever run as a template."""

from __future__ import annotations

import re
from typing import Any

from ...module_utils._core.values import InputError
from .report import Item

_PLACEHOLDER = re.compile(r"\{\{([^{}]{0,200})\}\}")
_SIMPLE = re.compile(r"\s*(?:inputs\.(\w+)|params\.(\w+)\.value|(\w+))\s*")
_ON_THE_SERVER = {"globals", "inputs", "outputs", "params", "connections", "init", "artifacts", "dag", "ops"}
_MOST_GROWTH = 2**20


def given(inputs: Item, params: Item) -> dict[str, Item]:
    """By name: a parameter's value, or else the input's default. One with neither holds nothing."""
    found = {}
    for declared in inputs.each():
        found[declared["name"].text()] = declared["value"]
        _refuse_links(declared, ("connection", "toInit", "toEnv"))
    for name, param in params.pairs():
        if isinstance(param.value, dict):
            _refuse_links(param, ("ref", "connection", "toInit", "toEnv"))
        found[name] = param["value"] if isinstance(param.value, dict) else param
    for section in filter(None, (inputs, params)):
        section.changed("Each value is written out where {{ }} names it")
    return found


def _refuse_links(item: Item, keys: tuple[str, ...]) -> None:
    for key in keys:
        if item[key]:
            raise InputError(f"{item[key].path} needs Polyaxon's server. Remove it, and give a plain value.")


def filled(item: Item, known: dict[str, Item]) -> Item:
    growth = 0

    def value_of(place: Item, found: re.Match[str]) -> Any:
        nonlocal growth
        simple, words = _SIMPLE.fullmatch(found[1]), set(re.findall(r"(?<![\w.])\w+", found[1]))
        name = simple and next(filter(None, simple.groups()))
        if name and name in known:
            if known[name].value is None:
                raise InputError(f"{place.path} uses {name}, which has no value. Give {known[name].path}.")
            growth += len(str(known[name].value))
            if growth > _MOST_GROWTH:
                raise InputError(f"By {place.path} the parameters add more than 1 MiB. Use fewer or shorter ones.")
            return known[name].value
        if used := sorted(words & {*_ON_THE_SERVER, *known}):
            raise InputError(
                f"{place.path} has an expression on {used[0]}, which needs Polyaxon's server. Write its value."
            )
        place.warn("{{ }} in it names no input, and stays as text")
        return found[0]

    def text_of(place: Item, found: re.Match[str]) -> str:
        value = value_of(place, found)
        if not isinstance(value, str):
            raise InputError(f"{place.path} puts a list or a map into text. Write that text out.")
        return value

    def fill(place: Item) -> Any:
        if isinstance(place.value, dict):
            return {key: fill(entry) for key, entry in place.pairs()}
        if isinstance(place.value, list):
            return [fill(entry) for entry in place.entries()]
        if place.value is None:
            return None
        if whole := _PLACEHOLDER.fullmatch(place.value):
            return value_of(place, whole)
        return _PLACEHOLDER.sub(lambda found: text_of(place, found), place.value)

    return Item(item.report, fill(item), item.place)
