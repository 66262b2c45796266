"""Just enough of the shell's grammar to find a plain command in a chain and to leave the rest as it was written."""

from __future__ import annotations

import posixpath
import re
import shlex
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from ...module_utils._core.values import InputError

_TOKEN = re.compile(
    r"""'[^']*'|"(?:[^"\\]|\\.)*+"|`[^`]*`|\\.|(?<![^\s;&|(])\#[^\n]*|&&|\|\||<<|[<>]&|&>|\$\{[^}]{0,200}\}|[\w./=-]+|.""",
    re.DOTALL,
)
_WORD = re.compile(r"""[ \t]*+((?:'[^']*+'|"(?:[^"\\]|\\.)*+"|\\.|[^\s'"\\])++)""", re.DOTALL)
_KEYWORDS = ("if", "for", "while", "until", "case", "select", "function", "{")
_REDIRECTION = re.compile(r"[0-9&]?(>>?|<)&?(.*)")
_RUNNERS = ("uv", "uvx", "poetry", "pipenv", "pdm", "pixi", "conda", "mamba", "micromamba")
_GUARD = re.compile(r"^(which|command -v|test|\[|stat|ls|conda env list|conda activate) [^|]*(\|[^|]+)?\|\|")


class Piece(NamedTuple):
    """One command of a chain, and what joins it to the one before."""

    joint: str
    text: str
    # Its words, up to the first `|`, `||` or `&`, without redirections; none if it is too involved to tell.
    words: tuple[str, ...] = ()
    # The words are all there is to it, and the shell expands nothing in them.
    plain: bool = False


def _piece(joint: str, tokens: list[str]) -> Piece:
    text = "".join(tokens).strip()
    head, depth, expands, whole = [], 0, False, True
    for token in tokens:
        if token in ("|", "||", "&") and not depth:
            whole = False
            break
        depth += (token == "(") - (token == ")")
        if token[0] == "#" or token == "\\\n":
            continue
        expands |= token[0] not in "'\\" and bool(re.search(r"(?<!\\)[$`]", token))
        # An expansion stays one word, with a `$` to show that its value is not known here.
        head.append("$" if depth or token == ")" or token[0] == "`" else token)
    try:
        words = shlex.split("".join(head))
    except ValueError:
        return Piece(joint, text)
    kept, skip = [], False
    for word in words:
        redirection = _REDIRECTION.fullmatch(word)
        if not skip and not redirection:
            kept.append(word)
        skip = bool(redirection and not redirection[2])
    return Piece(joint, text, tuple(kept), whole and not expands and len(kept) == len(words))


def split(command: str) -> list[Piece]:
    """The commands between `&&`, `;` and line ends. A script with a block or a here-document stays in one piece."""
    pieces, joint, depth = [], "", 0
    tokens: list[str] = []
    last = ""
    for token in _TOKEN.findall(command):
        if token in ("<<", "'", '"', "`") or (token in _KEYWORDS and not depth and last in ("", "|", "||", ")")):
            return [Piece("", command)]
        depth += (token == "(") - (token == ")")
        if token in ("&&", ";", "\n") and not depth and not (token == "\n" and last in ("|", "||")):
            if last:
                pieces.append(_piece(joint, tokens))
                joint = token
            tokens, last = [], ""
        elif token[0] != "#":
            tokens.append(token)
            last = token.strip() or last
    return [*pieces, _piece(joint, tokens)] if last else pieces


def words_of(path: str, text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:
        raise InputError(f"{path} has a quote that is not closed. Close it.") from None


def join(pieces: Iterable[Piece]) -> str:
    joints = {"&&": " && ", ";": "; "}
    parts = [(joints.get(piece.joint, "\n"), piece.text) for piece in pieces]
    return "".join(joint + text if index else text for index, (joint, text) in enumerate(parts))


def without(command: str, words: Collection[str]) -> str:
    """The other words stay as they were written, since quoting them anew would keep `~` and `*` from expanding."""

    def unless_listed(found: re.Match[str]) -> str:
        return "" if "".join(shlex.split(found[1].replace("\\\n", ""))) in words else found[0]

    return _WORD.sub(unless_listed, command).rstrip("\\\n ") if words else command


def program(words: Sequence[str]) -> str:
    return posixpath.basename(words[0]) if words else ""


def options(words: Sequence[str], *flags: str) -> list[str]:
    spread = [part for word in words for part in (word.split("=", 1) if word.startswith("--") else [word])]
    return [value for flag, value in zip(spread, spread[1:]) if flag in flags]


def option(words: Sequence[str], *flags: str) -> str | None:
    return next(iter(options(words, *flags)), None)


def command_of(words: tuple[str, ...]) -> tuple[dict[str, str], tuple[str, ...]]:
    """The variables set before a command, and the command without them or a wrapper such as nohup."""
    variables = {}
    for index, word in enumerate(words):
        if found := re.fullmatch(r"([A-Za-z_][A-Za-z0-9_]*)=(.*)", word, re.DOTALL):
            variables[found[1]] = found[2]
        elif word not in ("env", "exec", "nohup", "sudo", "-E", "-H", "-EH", "-HE", "time"):
            return variables, words[index:]
    return variables, ()


class RayCall(NamedTuple):
    # `start` or `stop`.
    verb: str
    # What runs it, such as `uv run --frozen`.
    runner: tuple[str, ...]
    executable: str
    flags: tuple[str, ...]


def ray_call(piece: Piece) -> RayCall | None:
    _, words = command_of(piece.words)
    for index in range(len(words) if program(words) in _RUNNERS else 1):
        call = words[index:]
        verb = next((word for word in call[1:] if word in ("start", "stop")), None)
        if program(call) == "ray" and verb and call[1].startswith((verb, "--logging")):
            return RayCall(verb, words[:index], call[0], call[call.index(verb) + 1 :])
    return None


def unguarded(piece: Piece) -> Piece:
    """`which x || install x || true` as `install x`."""
    text = re.sub(r"\|\|\s*true$", "", _GUARD.sub("", piece.text))
    inner = split(text) if text != piece.text else []
    return inner[0]._replace(joint=piece.joint) if len(inner) == 1 else piece


def added_to_profile(piece: Piece) -> str | None:
    """The line that `echo LINE >> ~/.bashrc` adds."""
    if len(piece.words) == 2 and piece.words[0] == "echo" and re.search(r">>\s*\S*\.(bashrc|\w*profile)$", piece.text):
        return piece.words[1]
    return None
