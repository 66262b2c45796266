"""Checks request bodies against the installed SDKs' models, which are generated from Azure's specification."""

import enum
import functools
import importlib
import typing

from ..web import ApiError

_PACKAGES = {
    "compute": "azure.mgmt.compute.models",
    "network": "azure.mgmt.network.models",
    "containerservice": "azure.mgmt.containerservice.models",
    "resource": "azure.mgmt.resource.resources.models",
    "stacks": "azure.mgmt.resource.deploymentstacks.models",
    "monitor": "azure.mgmt.monitor.models",
    "authorization": "azure.mgmt.authorization.v2022_04_01.models",
}
_OLD_STYLE_TYPES = {"str": str, "int": int, "long": int, "float": float, "bool": bool, "iso-8601": str, "duration": str}
# The specification says that this list is no longer kept up.
_OPEN_ENUMS = {"VirtualMachineSizeTypes"}


def checked(model, body):
    """Return `body` without nulls and read-only fields, or refuse it. `model` is a name such as compute.Disk."""
    package, name = model.split(".")
    module = importlib.import_module(_PACKAGES[package])
    if not isinstance(body, dict):
        raise ApiError(400, "InvalidRequestContent", "The request content was invalid and could not be deserialized.")
    return _check(getattr(module, name), body, "", module)


def _from_annotation(annotation, module):
    """Reduce an annotation to a class, [shape], {"*": shape}, or None for anything at all."""
    if isinstance(annotation, typing.ForwardRef):
        annotation = annotation.__forward_arg__
    if isinstance(annotation, str):
        return getattr(module, annotation.split(".")[-1], None)
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Union:
        return _from_annotation([each for each in arguments if each is not type(None)][-1], module)
    if origin is list:
        return [_from_annotation(arguments[0], module)]
    if origin is dict:
        return {"*": _from_annotation(arguments[1], module)}
    return annotation if annotation in (str, int, float, bool) else None


def _from_type_name(name, module):
    if name[0] in "[{":
        inner = _from_type_name(name[1:-1], module)
        return [inner] if name[0] == "[" else {"*": inner}
    return _OLD_STYLE_TYPES.get(name) or getattr(module, name, None)


class _Members(dict):
    """Wire name: (shape, read-only)."""


@functools.cache
def _members(model, module):
    members = _Members()
    if hasattr(model, "_attribute_map"):
        for attribute, entry in model._attribute_map.items():
            *parents, name = entry["key"].split(".")
            level = members
            for parent in parents:
                level = level.setdefault(parent, (_Members(), False))[0]
            level[name] = _from_type_name(entry["type"], module), model._validation.get(attribute, {}).get("readonly")
        return members
    model.__new__(model)  # fills _attr_to_rest_field
    annotations = {k: v for base in reversed(model.__mro__) for k, v in getattr(base, "__annotations__", {}).items()}
    for attribute, field in model._attr_to_rest_field.items():
        members[field._rest_name] = _from_annotation(annotations.get(attribute), module), field._visibility == ["read"]
    return members


def _check(shape, value, path, module):
    def require(good, expected):
        if not good:
            message = f"Error converting value {value!r} to {expected}. Path '{path}'."
            raise ApiError(400, "BadRequest", message, target=path)

    if shape is None or value is None:
        return value
    if isinstance(shape, list):
        require(isinstance(value, list), "an array")
        return [_check(shape[0], item, f"{path}[{index}]", module) for index, item in enumerate(value)]
    if type(shape) is dict:
        require(isinstance(value, dict), "an object")
        return {key: _check(shape["*"], item, f"{path}.{key}", module) for key, item in value.items()}
    if shape in (str, int, float, bool):
        require(type(value) is shape or (shape is float and type(value) is int), f"type '{shape.__name__}'")
        return value
    if isinstance(shape, enum.EnumMeta):
        known = {member.value.lower(): member.value for member in shape}
        require(isinstance(value, str) and (value.lower() in known or shape.__name__ in _OPEN_ENUMS), shape.__name__)
        return known.get(value.lower(), value)
    require(isinstance(value, dict), "an object")
    members = shape if isinstance(shape, _Members) else _members(shape, module)
    result = {}
    for key, item in value.items():
        inner = f"{path}.{key}".lstrip(".")
        if key not in members:
            owner = getattr(shape, "__name__", "Properties")
            message = f"Could not find member '{key}' on object of type '{owner}'. Path '{inner}'."
            raise ApiError(400, "BadRequest", message, target=inner)
        if item is not None and (key in ("id", "name") or not members[key][1]):
            result[key] = _check(members[key][0], item, inner, module)
    return result
