"""Whether a file relies on the Python that its machines have already, when its commands name no environment."""

from __future__ import annotations

import enum
import re
from collections.abc import Iterable
from typing import Any

from . import packages, pip_commands, shell
from .report import Item

# Each of these may install Ray or bring another Python, out of sight.
_UNSEEN = re.compile(
    r"\b(conda|mamba|micromamba|poetry|pipenv|pdm|pixi|pyenv|uv) +(install|create|env|sync|add|run|global)\b"
    r"|setup\.py|(?<!conda)\.sh\b|\bPATH=.*:\$\{?PATH\b"
)
_ONLY_IF_MISSING = re.compile(r"(which|command -v) ray\b[^|]*\|\|")
_NEW = (
    "Ray runs in a new environment, which has only what the commands install and no package that the machines' own "
    "Python has. To run Ray with that Python, set ray_login_env: true"
)


class Machines(enum.Enum):
    # A distribution's image, with no packages to miss.
    BARE = enum.auto()
    # A vendor's image for machine learning, or images of several kinds.
    STOCKED = enum.auto()
    # The user's own hosts or image.
    PREPARED = enum.auto()


class Installs(enum.IntEnum):
    NO = 0
    PERHAPS = 1
    YES = 2


def only_if_missing(piece: shell.Piece) -> bool:
    return bool(_ONLY_IF_MISSING.match(piece.text))


def _installs_ray(piece: shell.Piece) -> Installs:
    call = pip_commands.read(shell.unguarded(piece).words)
    if not call or call.verb != "install":
        hidden = _UNSEEN.search(piece.text) or re.search(r"\bpip[0-9.]* install", piece.text)
        return Installs.PERHAPS if hidden else Installs.NO
    if any(map(packages.is_ray, call.arguments)):
        return Installs.NO if only_if_missing(piece) else Installs.YES
    named = all(packages.name_of(word) or word in pip_commands.QUIET_FLAGS for word in call.arguments)
    return Installs.NO if named else Installs.PERHAPS


def choose(commands: Iterable[Item], machines: Machines, place: Item, variables: dict[str, Any]) -> None:
    """Set ray_login_env if the commands leave Ray to the machines. Otherwise say what the new environment lacks."""
    installs = max((_installs_ray(piece) for item in commands for piece in shell.split(item.text())), default=0)
    if machines is Machines.PREPARED and not installs:
        variables["ray_login_env"] = True
        place.changed("ray_login_env: true, since no command installs Ray. It runs with the login shell's Python")
    elif machines is not Machines.BARE:
        place.changed(_NEW, warn=machines is Machines.STOCKED or installs != Installs.YES)
