"""The patterns of a .gitignore, read and matched as git does. They are bytes, as they are to git."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

_CLASSES = {
    **{b"alnum": b"0-9A-Za-z", b"alpha": b"A-Za-z", b"blank": rb" \t", b"cntrl": rb"\x00-\x1f\x7f", b"digit": b"0-9"},
    **{b"graph": b"!-~", b"lower": b"a-z", b"print": b" -~", b"punct": rb"!-/:-@\[-`{-~", b"space": rb" \t\n\r"},
    **{b"upper": b"A-Z", b"xdigit": b"0-9A-Fa-f"},
}
_NEVER = b"(?!)"
# A run of stars, a set in brackets, or one character, which may be escaped.
_TOKEN = re.compile(rb"\*+|\[[!^]?+\]?+(?:\[:[^\]]*:\]|\\.|[^\]\\])*+\]|\\?.", re.DOTALL)
_MEMBER = re.compile(rb"\[:([^\]]*):\]|\\?(.)(?:-\\?(.))?", re.DOTALL)


class Rule(NamedTuple):
    """`pattern` matches a path from the folder `base` on, or with `anywhere` only its last part."""

    base: bytes
    pattern: re.Pattern[bytes]
    anywhere: bool
    folders_only: bool
    keeps: bool


def _set(token: bytes) -> bytes:
    negated = token[1] in b"!^"
    members = b""
    for name, first, last in (member.groups() for member in _MEMBER.finditer(token[1 + negated : -1])):
        if name is None:
            members += re.escape(first) + (b"-" + re.escape(last) if last and last > first else b"")
        elif name in _CLASSES:
            members += _CLASSES[name]
        else:
            return _NEVER
    return b"(?!/)[" + b"^" * negated + members + b"]"


def _expression(text: bytes) -> bytes:
    """A pattern with an open bracket or a backslash at its end matches nothing."""
    tokens = _TOKEN.findall(text)
    parts = []
    for at, token in enumerate(tokens):
        before, after = tokens[at - 1] if at else b"/", b"".join(tokens[at + 1 : at + 2])
        if token.startswith(b"**") and before == b"/" and after in (b"", b"/"):
            parts.append(b"(?:.*/)?" if after else b".*")
        elif token == b"/" and parts[-1:] == [b"(?:.*/)?"] and before != b"/":
            continue
        elif token.startswith(b"*"):
            parts.append(b"[^/]*")
        elif token in (b"[", b"\\"):
            return _NEVER
        else:
            parts.append(_set(token) if token[:1] == b"[" else b"[^/]" if token == b"?" else re.escape(token[-1:]))
    return b"".join(parts)


def _rule(line: bytes, base: str) -> Rule:
    text = line.removeprefix(b"!")
    path = text.removesuffix(b"/")
    pattern = re.compile(_expression(path.removeprefix(b"/")), re.DOTALL)
    return Rule(os.fsencode(base), pattern, b"/" not in path, path != text, text != line)


def _lines(lines: Iterable[bytes], base: str) -> list[Rule]:
    trimmed = (re.sub(rb"(\\.)| +\Z", rb"\1", line) for line in lines if not line.startswith(b"#"))
    return [_rule(line, base) for line in trimmed if line]


def of_patterns(patterns: Iterable[str]) -> list[Rule]:
    return _lines(map(os.fsencode, patterns), "")


def of_file(content: bytes, base: str) -> list[Rule]:
    """`base` is the file's folder, with a slash at its end, or empty for the top."""
    lines = content.removeprefix(b"\xef\xbb\xbf").split(b"\n")
    return _lines((line.removesuffix(b"\r") for line in lines), base)


def verdict(rules: Sequence[Rule], name: str, is_folder: bool) -> bool | None:
    """Whether the last rule that matches leaves this path out. The folders above it are the caller's to ask about."""
    path = os.fsencode(name)
    last = path.rpartition(b"/")[2]
    for rule in reversed(rules):
        if (is_folder or not rule.folders_only) and rule.pattern.fullmatch(
            last if rule.anywhere else path[len(rule.base) :]
        ):
            return not rule.keeps
    return None
