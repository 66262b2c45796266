"""The many ways in which a command calls pip."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from . import shell
from .shell import program

AS_ROOT = 'sudo -E env "PATH=$PATH" '
SOURCE_FLAGS = ("-i", "--index-url", "--extra-index-url", "-f", "--find-links", "-c", "--constraint")
# They choose among the places of a shared Python, and pip refuses some of them in an environment.
PLACE_FLAGS = ("--user", "--system", "--break-system-packages")
QUIET_FLAGS = ("-U", "--upgrade", "-q", "-qq", "--quiet", "--no-cache-dir", "--no-cache", "--no-input", *PLACE_FLAGS)
_VALUE_FLAGS = (*SOURCE_FLAGS, "--trusted-host", "--timeout", "--default-timeout", "--retries", "--cache-dir")
_CALL = re.compile(
    r"(?:sudo\s+(?:-[A-Za-z]+\s+)*)?(?P<variables>(?:\w+=\S*\s+)*)"
    r"(?:\S*/)?(?P<pip>pip[0-9.]*|python[0-9.]*\s+-m\s*pip|uv\s+pip)(?=\s)"
)


class Call(NamedTuple):
    # The path or name by which pip, Python or uv is run.
    executable: str
    verb: str
    arguments: tuple[str, ...]
    as_root: bool
    has_variables: bool


def read(words: tuple[str, ...]) -> Call | None:
    variables, command = shell.command_of(words)
    if re.fullmatch(r"pip[0-9.]*", program(command)):
        rest = command[1:]
    elif re.fullmatch(r"python[0-9.]*", program(command)) and command[1:3] == ("-m", "pip"):
        rest = command[3:]
    elif program(command) == "uv" and command[1:2] == ("pip",) and not shell.option(command, "-p", "--python"):
        rest = command[2:]
    else:
        return None
    return Call(command[0], rest[0], rest[1:], words[0] == "sudo", bool(variables)) if rest[1:] else None


def for_the_environment(text: str) -> str:
    """The command with the pip that is first in PATH, and without sudo."""

    def plain(found: re.Match[str]) -> str:
        return found["variables"] + ("python -m pip" if found["pip"].startswith("python") else "pip")

    return shell.without(_CALL.sub(plain, text, count=1), [flag for flag in PLACE_FLAGS if flag in text])


def names_a_package(arguments: Sequence[str]) -> bool:
    """Without one, pip fails."""
    return any(
        word.startswith(("-r", "-e", "--requirement", "--editable")) or not (word[:1] == "-" or flag in _VALUE_FLAGS)
        for flag, word in zip(["", *arguments], arguments)
    )
