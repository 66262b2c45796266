"""Loads a user's YAML or JSON file as maps, lists and text, within limits. No error quotes it: it may hold secrets."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from ...module_utils._core.values import InputError

MAX_BYTES = 2**20
MAX_DEPTH = 32
MAX_VALUES = 20_000

_SafeLoader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_JSON_COMMENT = r"//[^\n]*|/\*[^*]*+(?:\*(?!/)[^*]*+)*+\*/"
_JSON_START = re.compile(rf'(?:\s|{_JSON_COMMENT})*+\{{(?:\s|{_JSON_COMMENT})*+"')
# What Azure's JSON allows and YAML does not. Strings are matched so that nothing inside one is.
_JSON_EXTRAS = re.compile(r'("(?:[^"\\\n]|\\.)*+"?)|(?<![:\w/])(?://[^\n]*|/\*(?s:.*?)(?:\*/|\Z))|\t')
_RETYPED = {f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "timestamp")}
# The maps whose values are text, whatever they look like. `env_vars` is that of ray_runtime_env.
_MAPS_OF_TEXT = ("ray_env_vars", "ray_labels", "env_vars")
_FIXES = (
    (r"(?m)^ *\t", "Indent with spaces, not tabs"),
    ("\u00a0", "Replace the no-break space, there or on the line before, with a plain one"),
    ("(?m)^```", "Remove the lines of backticks"),
)


class _Loader(_SafeLoader):
    """Leaves every scalar but null as it was typed: YAML would read 3.10 as 3.1, 010 as 8 and `no` as false."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.repeated: list[str] = []
        self._seen: set[int] = set()

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        # Only before its merges are applied does a map show which keys were written twice.
        if id(node) not in self._seen:
            self._seen.add(id(node))
            names = set()
            for key, _ in node.value:
                if not isinstance(key, yaml.ScalarNode):
                    line = key.start_mark.line + 1
                    raise InputError(f"Line {line} has a map or list as a key. Put a value with braces in quotes.")
                if key.value in names and key.value != "<<":
                    self.repeated.append(f"{key.value} (line {key.start_mark.line + 1})")
                names.add(key.value)
                if key.value != "<<":
                    key.tag = "tag:yaml.org,2002:str"
        super().flatten_mapping(node)


_Loader.yaml_constructors = {
    tag: _SafeLoader.yaml_constructors[tag]
    for tag in (None, *(f"tag:yaml.org,2002:{name}" for name in ("null", "seq", "map")))
}
for _name in ("str", "int", "float", "bool", "timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_name}", _Loader.construct_scalar)


def decode(data: bytes, errors: str = "strict") -> str:
    try:
        return data.decode(json.detect_encoding(data), errors)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"Line {line} is not UTF-8 text. Save the file as UTF-8.") from None


def read(path: Path) -> str:
    try:
        if not path.is_file():
            raise InputError("It is a folder. Name a file." if path.is_dir() else "There is no such file.")
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"It cannot be read: {error.strerror}.") from None
    if len(data) > MAX_BYTES:
        raise InputError(f"It is larger than the limit of {MAX_BYTES >> 20} MiB. Move large content to other files.")
    return decode(data)


def _too_deep(line: int) -> InputError:
    return InputError(f"Line {line} is nested deeper than the limit of {MAX_DEPTH} levels. Flatten it.")


@contextmanager
def _plain_errors(text: str) -> Iterator[None]:
    try:
        yield
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        lines, number = text.splitlines(), mark.line if mark else 0
        if "nesting depth" in str(error.problem):
            raise _too_deep(number + 1) from None
        near = "\n".join(lines[max(number - 1, 0) : number + 1])
        problem = " ".join(filter(None, (error.context, error.problem)))
        fix = next((fix for sign, fix in _FIXES if re.search(sign, near)), "Check the indentation and the quotes there")
        raise InputError(f"Line {number + 1} is not valid YAML or JSON: {problem}. {fix}.") from None
    except (yaml.YAMLError, UnicodeError):
        raise InputError("It holds control characters, so it is not YAML or JSON. Save it as plain text.") from None


def check_limits(text: str) -> None:
    """Measure the file as it would be with every alias written out, without writing any out."""
    anchors: dict[str, tuple[int, int, int]] = {}
    # For each map or list that is open: its anchor, the totals when it began, and the depth reached in it.
    stack: list[list[Any]] = []
    count = size = 0
    with _plain_errors(text):
        for event in yaml.parse(text, _SafeLoader):
            line, depth = getattr(event.start_mark, "line", 0) + 1, len(stack)
            if isinstance(event, yaml.CollectionStartEvent):
                stack.append([event.anchor, count, size, depth + 1])
                count, depth = count + 1, depth + 1
            elif isinstance(event, yaml.CollectionEndEvent):
                anchor, count_before, size_before, depth = stack.pop()
                anchors[anchor] = (count - count_before, size - size_before, depth - len(stack))
            elif isinstance(event, yaml.ScalarEvent):
                anchors[event.anchor or ""] = (1, len(event.value), 0)
                count, size = count + 1, size + len(event.value)
            elif isinstance(event, yaml.AliasEvent):
                if event.anchor not in anchors:
                    raise InputError(f"Line {line} has an alias with no finished anchor above it. Define that first.")
                more, longer, deeper = anchors[event.anchor]
                count, size, depth = count + more, size + longer, depth + deeper
            if depth > MAX_DEPTH:
                raise _too_deep(line)
            if count > MAX_VALUES or size > MAX_BYTES:
                raise InputError(
                    f"By line {line}, with its aliases written out, it is past the limit of {MAX_VALUES:,} values or "
                    f"{MAX_BYTES >> 20} MiB. Use fewer aliases or values."
                )
            if stack:
                stack[-1][3] = max(stack[-1][3], depth)


def _as_yaml(found: re.Match[str]) -> str:
    if not found[1]:
        return " " + "\n" * found[0].count("\n")
    # JSON spells an emoji as two escapes, and YAML refuses each.
    pair = r"\\\\|(\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2})"
    return re.sub(pair, lambda escape: json.loads(f'"{escape[1]}"') if escape[1] else escape[0], found[1])


def load(text: str) -> tuple[list[Any], list[str]]:
    """The documents that are not empty, and the keys that are given twice."""
    if _JSON_START.match(text):
        text = _JSON_EXTRAS.sub(_as_yaml, text)
    check_limits(text)
    loader, documents = _Loader(text), []
    with _plain_errors(text):
        while loader.check_data():
            documents.append(loader.get_data())
    return [document for document in documents if document], loader.repeated


def _as_typed(node: yaml.Node, value: Any, loader: _Loader, holds_text: bool = False) -> Any:
    if not isinstance(node, yaml.MappingNode) or not isinstance(value, dict):
        return value
    loader.flatten_mapping(node)
    found = dict(value)
    for key, child in {key.value: child for key, child in node.value if key.value in value}.items():
        if holds_text and child.tag in _RETYPED:
            found[key] = child.value
        else:
            found[key] = _as_typed(child, value[key], loader, key in _MAPS_OF_TEXT)
    return found


def with_text_as_typed(text: str, content: Any) -> Any:
    """What Ansible has loaded from `text`, with variables and labels as they were typed: `no`, not false."""
    loader = _Loader(text)
    with _plain_errors(text):
        return _as_typed(loader.get_single_node(), content, loader)
