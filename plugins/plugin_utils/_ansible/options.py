"""A module's options, read from its DOCUMENTATION, and the check of a task's arguments against them."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from importlib import import_module
from typing import Any

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible.module_utils.common.yaml import yaml_load

from ...module_utils._core.values import InputError

_CHECKED = ("type", "elements", "required", "default", "choices")


@cache
def documented(module: str) -> dict[str, dict[str, Any]]:
    """The argument spec that the module's documentation and its fragments describe."""
    page = yaml_load(import_module(f"...modules.{module}", __package__).DOCUMENTATION)
    options: dict[str, Any] = {}
    for reference in page.get("extends_documentation_fragment", ()):
        name, _, part = reference.removeprefix("rayfleet.cluster.").partition(".")
        fragment = import_module(f"...doc_fragments.{name}", __package__).ModuleDocFragment
        options.update(yaml_load(getattr(fragment, part.upper() or "DOCUMENTATION")).get("options") or {})
    options.update(page.get("options") or {})
    return {name: {key: option[key] for key in _CHECKED if key in option} for name, option in options.items()}


def validate(module: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Every option, converted to its type. One that is null counts as left out."""
    spec = documented(module)
    given = {name: value for name, value in arguments.items() if value is not None or name not in spec}
    # Ansible's validator copies what it is given, which is slow for a map as big as the settings.
    maps = {
        name: value
        for name, value in given.items()
        if isinstance(value, Mapping) and spec.get(name, {}).get("type") in ("dict", "raw")
    }
    result = ArgumentSpecValidator(spec).validate({**given, **{name: {} for name in maps}})
    if result.error_messages:
        raise InputError(f"The options of {module} are wrong: {'; '.join(result.error_messages)}")
    return {**result.validated_parameters, **maps}
