"""The JSON Schema of cluster files, from the targets' specs and the `ray_*` variables.

It takes all that the parsers take: quoted numbers, empty keys, one value for a list, and templates in variables.
"""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from ansible_collections.rayfleet.cluster.plugins.module_utils._cloud import spec
from ansible_collections.rayfleet.cluster.plugins.module_utils._core import schema as kinds
from ansible_collections.rayfleet.cluster.plugins.module_utils._core import values
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._ansible.inventory_source import ANSIBLE_KEYS
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._settings.definition import Setting
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._settings.registry import SETTINGS

Schema = dict[str, Any]
TEMPLATE = {"type": "string", "pattern": r"\{[{%]|^$"}


def _ref(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


def _any_case(pattern: str) -> str:
    def both(found: re.Match[str]) -> str:
        return f"[{found[0].upper()}{found[0].lower()}]" if found[0].isalpha() else found[0]

    return re.sub(r"\\.|\[(?:\\.|[^]])*\]|[A-Za-z]", both, pattern)


def portable(pattern: str) -> str:
    """A whole-text pattern for JavaScript, which has no inline flags. The parsers ignore space around text."""
    if pattern.startswith("(?s)"):
        pattern = re.sub(r"\\.|\[(?:\\.|[^]])*\]|\.", lambda m: r"[\s\S]" if m[0] == "." else m[0], pattern[4:])
    if pattern.startswith("(?i)"):
        pattern = _any_case(pattern[4:])
    while (start := pattern.find("(?i:")) >= 0:
        depth = 0
        for token in re.finditer(r"\\.|\[(?:\\.|[^]])*\]|[()]", pattern[start:]):
            depth += (token[0] == "(") - (token[0] == ")")
            if not depth:
                end = start + token.start()
                pattern = f"{pattern[:start]}(?:{_any_case(pattern[start + 4 : end])}{pattern[end:]}"
                break
    return rf"^\s*(?:{pattern})\s*$"


def _count(low: int | None = None, high: int | None = None) -> Schema:
    bounds = {key: bound for key, bound in (("minimum", low), ("maximum", high)) if bound is not None}
    return {"type": ["integer", "string"], "pattern": r"^\s*-?[0-9]+(\.0*)?\s*$", **bounds}


def _nullable(schema: Schema) -> Schema:
    if "type" in schema and "enum" not in schema:
        types = schema["type"]
        return {**schema, "type": [*([types] if isinstance(types, str) else types), "null"]}
    return {"anyOf": [*schema.get("anyOf", [schema]), {"type": "null"}]} if schema else schema


def _kind(kind: Any) -> Schema:
    if kind is spec.VARIABLES:
        return _ref("variables")
    if isinstance(kind, kinds.Text):
        takes_numbers = any(re.fullmatch(kind.pattern, number) for number in ("1", "1.5"))
        return {"type": ["string", "number"] if takes_numbers else "string", "pattern": portable(kind.pattern)}
    if isinstance(kind, kinds.Name):
        return {"type": "string", "pattern": f"^[a-z]([a-z0-9-]{{0,{values.MAX_NAME - 2}}}[a-z0-9])?$"}
    if isinstance(kind, kinds.Choice):
        any_case = portable("(?i)" + "|".join(kind.choices))
        return {"anyOf": [{"enum": list(kind.choices)}, {"type": "string", "pattern": any_case}]}
    if isinstance(kind, kinds.Flag):
        return _ref("flag")
    if isinstance(kind, kinds.Count):
        return _count(kind.low, kind.high)
    if isinstance(kind, kinds.Number):
        return {"type": ["number", "string"], "pattern": r"^\s*[-+]?[0-9.][0-9._eE+-]*\s*$"}
    if isinstance(kind, kinds.Cidr):
        return {"type": "string", "pattern": r"^\s*[0-9]+(\.[0-9]+){3}(/[0-9.]+)?\s*$"}
    if isinstance(kind, kinds.ListOf):
        item = _kind(kind.item)
        return {"anyOf": [{"type": "array", "items": item, **({} if kind.may_be_empty else {"minItems": 1})}, item]}
    if isinstance(kind, kinds.MapOf):
        return {
            "type": "object",
            "propertyNames": _kind(kind.key),
            "additionalProperties": _nullable(_kind(kind.value)),
        }
    if isinstance(kind, kinds.Section):
        return _section(kind.settings)
    return dict(getattr(kind, "SCHEMA", {}))


def _section(settings: type[kinds.Settings]) -> Schema:
    properties, required = {}, []
    for field in dataclasses.fields(settings):
        declared = field.metadata
        schema = _kind(declared["kind"])
        default = {} if declared["default"] is None else {"default": declared["default"]}
        schema = schema if declared["required"] else _nullable(schema)
        properties[field.name] = {"description": declared["doc"], **default, **schema}
        required += [field.name] if declared["required"] else []
    needed = {"required": required} if required else {}
    return {"type": "object", "properties": properties, **needed, "additionalProperties": False}


def _variable(setting: Setting) -> Schema:
    described = {
        "description": setting.description,
        **({} if setting.default is None else {"default": setting.default}),
    }
    choices = getattr(setting.parse, "keywords", {}).get("choices")
    if choices and setting.type == "str":
        return {**described, "anyOf": [{"enum": [*choices, None]}, _ref("template")]}
    if setting.type in ("int", "bool"):
        typed = _count() if setting.type == "int" else _ref("flag")
        return {**described, "anyOf": [typed, _ref("template"), {"type": "null"}]}
    scalar = ["string", "number", "boolean", "null"]
    types = {"list": ["array", *scalar], "dict": ["object", "string", "null"], "str": scalar, "path": scalar}
    return {**described, **({"type": types[setting.type]} if setting.type in types else {})}


def targets() -> Iterator[tuple[str, type[kinds.Settings]]]:
    """Each inventory plugin that has a spec beside it, by the plugin's name. The spec of `x` is `_x.spec.XCluster`."""
    utils = Path(spec.__file__).parent.parent
    for path in sorted((utils.parent / "inventory").glob("*.py")):
        if (utils / f"_{path.stem}" / "spec.py").exists():
            module = import_module(f".._{path.stem}.spec", spec.__package__)
            yield f"rayfleet.cluster.{path.stem}", getattr(module, f"{path.stem.capitalize()}Cluster")


def build(notice: str) -> Schema:
    files = dict(targets())
    definitions: Schema = {
        "template": TEMPLATE,
        "flag": {
            "anyOf": [
                {"type": "boolean"},
                {"type": "integer", "minimum": 0, "maximum": 1},
                {"type": "string", "pattern": portable("(?i)true|false|yes|no|on|off|1|0")},
            ]
        },
        "variables": {
            "type": "object",
            "propertyNames": _kind(spec.VARIABLES.key),
            "properties": {name: _variable(setting) for name, setting in SETTINGS.items()},
        },
        "only_known_variables": {
            "properties": {
                "vars": {
                    "if": {"required": ["ray_other_variables"]},
                    "else": {"propertyNames": {"anyOf": [{"enum": list(SETTINGS)}, {"pattern": "^(?!ray_)"}]}},
                }
            }
        },
    }
    for plugin, settings in files.items():
        section = _section(settings)
        options = ANSIBLE_KEYS if issubclass(settings, spec.Cluster) else ["plugin"]
        section["properties"].update({key: {"description": "An option of Ansible's."} for key in options})
        definitions[plugin] = section
    known = _ref("only_known_variables")
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "$comment": notice,
        "title": "A rayfleet cluster file",
        "type": "object",
        "required": ["plugin"],
        "properties": {"plugin": {"description": "Where the cluster runs.", "enum": list(files)}},
        "allOf": [
            *(
                {"if": {"properties": {"plugin": {"const": plugin}}, "required": ["plugin"]}, "then": _ref(plugin)}
                for plugin in files
            ),
            {
                "if": {
                    "properties": {"vars": {"type": "object", "required": ["ray_other_variables"]}},
                    "required": ["vars"],
                },
                "else": {"allOf": [known, {"properties": {"head": known, "pools": {"additionalProperties": known}}}]},
            },
        ],
        "definitions": definitions,
    }
