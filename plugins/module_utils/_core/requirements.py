"""Requirements as the settings and the locks hold them: one on each line, with its hashes and the index it is bound to.

    torch==2.9.0+cpu ; sys_platform == "linux" --hash=sha256:9f2c  # from https://example.com/whl/cpu

The controller has checked each line, so a host needs no parser. Every line is also one of a requirements file.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

_HASH, _FROM = " --hash=", "  # from "


class Line(NamedTuple):
    text: str
    hashes: tuple[str, ...] = ()
    # Empty for the cluster's own source of packages.
    index_url: str = ""

    @property
    def name(self) -> str:
        """As indexes spell it. A bare URL has none."""
        found = re.match(r"[\w.-]+(?![\w.+:-])", self.text)
        return re.sub(r"[-_.]+", "-", found[0]).lower() if found else ""

    @property
    def marker(self) -> str:
        return self.text.partition(" ; ")[2]

    @property
    def constraint(self) -> str:
        """A constraint has no extras."""
        return re.sub(r"^([\w.-]+)\[[^\]]*\]", r"\1", self.text)

    def __str__(self) -> str:
        return _HASH.join([self.text, *self.hashes]) + (_FROM + self.index_url if self.index_url else "")


def parse(text: str) -> list[Line]:
    lines = []
    for line in filter(None, text.splitlines()):
        rest, _, index_url = line.partition(_FROM)
        requirement, *hashes = rest.split(_HASH)
        lines.append(Line(requirement, tuple(hashes), index_url))
    return lines


def as_text(lines: Iterable[Line | str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def by_index(lines: Iterable[Line]) -> dict[str, list[Line]]:
    groups: dict[str, list[Line]] = {}
    for line in lines:
        groups.setdefault(line.index_url, []).append(line)
    return groups


def plain_url(url: str) -> str:
    """An index's URL without its login, to store and to compare."""
    return re.sub(r"(?<=://)[^/]*@", "", url).rstrip("/")
