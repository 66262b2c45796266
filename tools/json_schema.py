"""The JSON Schema of cluster files, from the targets' specs and the `ray_*` variables.

It takes all that the parsers take: quoted numbers, empty keys, one value for a list, and templates in variables.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from ansible_collections.rayfleet.cluster.plugins.module_utils._cloud import spec
from ansible_collections.rayfleet.cluster.plugins.module_utils._core import schema as kinds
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


def _converted(part: Any) -> Any:
    """A kind's schema with JavaScript's patterns, and with each `vars` pointing at the one list of variables."""
    if isinstance(part, list):
        return [_converted(item) for item in part]
    if not isinstance(part, dict):
        return part
    if part.get("propertyNames") == spec.VARIABLES.key.json_schema() and not part["additionalProperties"]:
        return {"description": part["description"], "anyOf": [_ref("variables"), {"type": "null"}]}
    return {
        key: portable(item) if key == "pattern" and isinstance(item, str) else _converted(item)
        for key, item in part.items()
        if (key, item) != ("required", [])
    }


def _variable(setting: Setting) -> Schema:
    default = {} if setting.default is None else {"default": setting.default}
    typed = _converted(setting.kind.json_schema())
    forms = {"anyOf": [*typed.get("anyOf", [typed]), _ref("template"), {"type": "null"}]} if typed else {}
    return {"description": setting.description, **default, **forms}


def targets() -> Iterator[tuple[str, type[kinds.Spec]]]:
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
        "variables": {
            "type": "object",
            "propertyNames": _converted(spec.VARIABLES.key.json_schema()),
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
        section = _converted(kinds.Section(settings).json_schema())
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
