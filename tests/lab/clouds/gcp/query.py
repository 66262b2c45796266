"""The `filter` and `fields` parameters."""

import json
import re

from ..base import dig
from .discovery import invalid

_TERM = re.compile(r"""([\w.-]+)\s*(!=|=|:|(?<=\s)eq(?=\s)|(?<=\s)ne(?=\s))\s*(?:"([^"]*)"|'([^']*)'|([^\s()]+))""")
_TOKEN = re.compile(rf"\s*(?:(\(|\)|AND\b|OR\b)|{_TERM.pattern})")


def _term(field, operator, wanted):
    def test(record):
        value = dig(record, field)
        if operator == ":" and wanted == "*":
            return value is not None
        items = [
            item if isinstance(item, str) else json.dumps(item)
            for item in (value if isinstance(value, list) else [value])
        ]
        if operator in ("eq", "ne"):
            return (value is not None and any(re.fullmatch(wanted, item) for item in items)) == (operator == "eq")
        return (wanted in items) == (operator != "!=")

    return test


def predicate(expression):
    """Turn a filter into a function of a record. As in AIP-160, OR binds more tightly than AND."""
    bad = invalid("filter", expression, "Invalid list filter expression.")
    tokens, position, styles = [], 0, set()
    while expression[position:].strip():
        if not (found := _TOKEN.match(expression, position)):
            raise bad
        mark, field, operator, *spellings = found.groups()
        tokens.append(mark or _term(field, operator, next(each for each in spellings if each is not None)))
        styles |= set() if mark else {operator in ("eq", "ne")}
        position = found.end()

    def single():
        token = tokens.pop(0) if tokens else None
        if token == "(":
            token = conjunction()
            if not tokens or tokens.pop(0) != ")":
                raise bad
        if not callable(token):
            raise bad
        return token

    def conjunction():
        groups = []
        while tokens and tokens[0] != ")":
            joiner = tokens.pop(0) if groups and tokens[0] in ("AND", "OR") else "AND"
            groups.extend([] if joiner == "OR" else [[]])
            groups[-1].append(single())
        return lambda record: all(any(test(record) for test in group) for group in groups)

    test = conjunction()
    if tokens or len(styles) > 1:
        raise bad
    return test


def _parse_fields(tokens):
    selection = {}
    while tokens and (token := tokens.pop(0)) != ")":
        if token == ",":
            continue
        node = selection
        for name in re.split("[/.]", token):
            node = node.setdefault(name, {})
        if tokens and tokens[0] == "(":
            tokens.pop(0)
            node.update(_parse_fields(tokens))
    return selection


def _select(value, selection):
    if not selection or not isinstance(value, (dict, list)):
        return value
    if isinstance(value, list):
        return [_select(item, selection) for item in value]
    chosen = ((key, selection.get(key, selection.get("*"))) for key in value)
    return {key: _select(value[key], inner) for key, inner in chosen if inner is not None}


def selection_of(fields):
    return _parse_fields(re.findall(r"[(),]|[^(),\s]+", fields))


def partial(value, fields):
    """Keep only what a selector such as `items(name,labels),nextPageToken` names."""
    return _select(value, selection_of(fields))
