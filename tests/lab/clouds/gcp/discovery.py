"""Checks paths, parameters and bodies against Google's discovery documents."""

import functools
import importlib.util
import json
import re
from pathlib import Path

from ..web import ApiError


def invalid(field, value, reason):
    return ApiError(400, "invalid", f"Invalid value for field '{field}': '{value}'. {reason}")


@functools.cache
def _document(name="compute.v1"):
    package = Path(importlib.util.find_spec("googleapiclient").origin).parent
    return json.loads((package / f"discovery_cache/documents/{name}.json").read_text())


@functools.cache
def _tree():
    """Path segments, with * for a parameter. The key None holds the methods that end there."""
    tree = {}
    for resource in _document()["resources"].values():
        for method in resource["methods"].values():
            node = tree
            for segment in method.get("flatPath", method["path"]).split("/"):
                node = node.setdefault("*" if segment.startswith("{") else segment, {})
            node.setdefault(None, {})[method["httpMethod"]] = method
    return tree


def _walk(node, segments, verb):
    if not segments:
        return node.get(None, {}).get(verb)
    options = (node[key] for key in (segments[0], "*") if key in node)
    return next(filter(None, (_walk(option, segments[1:], verb) for option in options)), None)


def match(request, path):
    """Return the method that a request calls, such as instances.insert, its path parameters, and its checked body."""
    segments = path.split("/")
    method = _walk(_tree(), segments, request.method)
    if not method:
        raise ApiError(404, "notFound", f"The Compute API has no method {request.method} {request.path}.")
    template = method.get("flatPath", method["path"]).split("/")
    values = {name[1:-1]: value for name, value in zip(template, segments) if name.startswith("{")}
    return method["id"].removeprefix("compute."), values, _check_request(_document(), method, request, values)


def check_call(document, name, request):
    """The checked body of a call to another service, such as iam.v1, whose method is known."""
    *resources, last = name.split(".")
    holder = functools.reduce(lambda holder, key: holder["resources"][key], resources, _document(document))
    if last not in holder["methods"]:
        raise ApiError(404, "notFound", f"The API has no method {request.method} {request.path}.")
    return _check_request(_document(document), holder["methods"][last], request, {})


def _check_request(document, method, request, values):
    known = {**document["parameters"], **method["parameters"]}
    # The document is of a dated version, which has dropped this. A call that names no version gets the old v1.
    if method["id"].endswith(".aggregatedList") and "x-goog-api-version" not in request.headers:
        known["returnPartialSuccess"] = {"enum": ["true", "false"]}
    for name, value in {**request.query, **values}.items():
        if name not in known and name not in values:
            message = f'Invalid JSON payload received. Unknown name "{name}": Cannot bind query parameter.'
            raise ApiError(400, "invalid", message)
        _check_text(known.get(name, {}), value, name)
    return _check(document, method["request"], request.body or {}, "resource") if "request" in method else None


def check_selection(request, path, selection):
    """Refuse a `fields` parameter that names what the method's answer cannot have."""

    def check(schema, chosen):
        schema = schema.get("items", schema)
        schema = _document()["schemas"][schema["$ref"]] if "$ref" in schema else schema
        for key, inner in chosen.items():
            member = schema.get("properties", {}).get(key, schema.get("additionalProperties"))
            if not member and key != "*":
                raise ApiError(400, "invalidParameter", f"Invalid field selection {key}")
            check(member or {}, inner)

    if selection and (method := _walk(_tree(), path.split("/"), request.method)):
        check(method["response"], selection)


def _check_text(schema, value, field):
    if "pattern" in schema and not re.fullmatch(schema["pattern"], value):
        raise invalid(field, value, f"Must be a match of regex '{schema['pattern']}'")
    if "enum" in schema and value not in schema["enum"]:
        raise invalid(field, value, f"Must be one of {', '.join(schema['enum'])}")
    if "int" in schema.get("format", "") and not re.fullmatch(r"-?\d+", value):
        raise invalid(field, value, "Must be an integer")


def _check(document, schema, value, field):
    """Return `value` as the API would keep it: without nulls and output-only fields, and int64 as text."""
    schema = document["schemas"][schema["$ref"]] if "$ref" in schema else schema
    kind = schema["type"]
    if kind == "string" and "int" in schema.get("format", "") and type(value) is int:
        return str(value)
    types = {"object": (dict,), "array": (list,), "string": (str,), "boolean": (bool,), "integer": (int,)}
    if kind != "any" and type(value) not in types.get(kind, (int, float)):
        raise ApiError(400, "invalid", f"Invalid JSON payload received. '{field}' must be of type {kind}.")
    if kind == "string":
        _check_text(schema, value, field)
    if kind == "array":
        return [_check(document, schema["items"], item, f"{field}[{index}]") for index, item in enumerate(value)]
    if kind != "object":
        return value
    result = {}
    for key, item in value.items():
        member = schema.get("properties", {}).get(key, schema.get("additionalProperties"))
        if not member:
            message = f"Invalid JSON payload received. Unknown name \"{key}\" at '{field}': Cannot find field."
            raise ApiError(400, "invalid", message)
        if item is not None and not member.get("readOnly"):
            result[key] = _check(document, member, item, f"{field}.{key}")
    return result
