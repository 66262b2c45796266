"""Takes secrets out of logs: the values that are known, in each spelling, and what looks like one."""

from __future__ import annotations

import base64
import json
import re
import shlex
from collections.abc import Iterable
from urllib.parse import quote

from ...module_utils._launcher import masks

MASK = masks.MASK.encode()
_NAMES = rb"(?:token|secret|password|passwd|(?:api|access|account|private|join)[_-]?key)"
# In each, the first group stays.
_SHAPES = tuple(
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rb"(://)[^/\s]+(?=@)",
        rb"(/t/)[\w-]{16,}(?=/)",
        rb"(Bearer +|Authorization\W{1,6}Basic +)[\w.~+/=-]{8,}",
        rb"([?&](?:sig|signature|x-amz-signature|x-goog-signature)=)[^&\s\"']+",
        rb"(-----BEGIN [A-Z ]*PRIVATE KEY-----)[^-]*",
        # Ray prints a runtime environment as JSON, as JSON within JSON, and as Python does.
        rb"(env_vars\\*[\"']: ?\{)[^\n]*?(?<=[\"'])(?=\})",
        rb"(" + _NAMES + rb"\\*[\"']?(?: ?= ?|: ?)\\*[\"']?)[^\s\"'\\,&]{4,}",
        rb"(--[\w-]{0,30}" + _NAMES + rb" )[^\s-]\S*",
    )
)


def _spellings(secret: str) -> set[str]:
    escaped = json.dumps(secret)[1:-1]
    encoded = base64.b64encode(secret.encode()).decode().rstrip("=")
    quoted = {repr(secret)[1:-1], shlex.quote(secret), quote(secret, safe=""), json.dumps(escaped)[1:-1]}
    return {secret, escaped, encoded, *quoted, *masks.texts([secret])}


class Masker:
    def __init__(self, secrets: Iterable[str]) -> None:
        spellings = {spelling.encode() for secret in secrets if secret for spelling in _spellings(secret)}
        # The longest first, or the rest of a secret that holds another would stay.
        self._known = sorted(spellings, key=len, reverse=True)

    def __call__(self, data: bytes) -> bytes:
        for known in self._known:
            data = data.replace(known, MASK)
        for shape in _SHAPES:
            data = shape.sub(rb"\1" + MASK, data)
        return data


class LineMasker:
    """For a log that arrives in pieces. It holds back an unfinished line, in which a secret may have begun."""

    def __init__(self) -> None:
        self._secrets: set[str] = set()
        self._rest = ""

    def __call__(self, piece: str, secrets: Iterable[str]) -> str:
        self._secrets.update(secrets)
        whole, end, self._rest = (self._rest + piece).rpartition("\n")
        return Masker(self._secrets)((whole + end).encode()).decode(errors="replace")
