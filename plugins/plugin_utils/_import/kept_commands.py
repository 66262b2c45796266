"""How a command that is kept may behave differently, now that it runs outside the shell of `ray up`."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence

from . import packages, shell
from .environment import CONDAS, Environment, sets_up_conda
from .pip_commands import AS_ROOT
from .shell import Piece

# The installers of these put them into PATH through ~/.bashrc.
_FOUND_BY_PROFILE = (*CONDAS, "uv", "poetry", "pipenv", "pdm", "pixi", "pyenv", "cargo", "nvm")
_INSTALLS = re.compile(r"\bpip[0-9.]* install|setup\.py (install|develop)")


def _missing_programs(pieces: Sequence[Piece], requirements: Collection[str]) -> Iterator[str]:
    installed = set(map(packages.name_of, requirements))
    for piece in pieces:
        name = next(iter(shell.command_of(piece.words)[1]), "")
        if name in ("source", ".", "eval") or "PATH=" in piece.text:
            return
        if name in _FOUND_BY_PROFILE and name not in installed:
            yield f"commands read no ~/.bashrc, so `{name}` may not be found. Give its full path"


def warnings(
    text: str, pieces: Sequence[Piece], env: Environment, requirements: Collection[str], *, is_setup: bool
) -> Iterator[str]:
    if "RAY_HEAD_IP" in text and is_setup:
        yield "$RAY_HEAD_IP is set only for ray_pre_start_commands. Move it there"
    if env.is_ours and AS_ROOT not in text and _INSTALLS.search(text):
        yield "this cannot add to Ray's environment, which is root's and has its own pip. Use ray_pip_packages"
    if not (env.is_login or env.in_container):
        yield from _missing_programs(pieces, requirements)
    if env.is_ours and re.search(r"\b(conda|mamba) (install|env update)", text):
        yield "Ray does not run in that conda environment. Use ray_conda_packages or ray_conda_env"
    if "conda activate" in text and not any(sets_up_conda(piece.text) for piece in pieces):
        yield "commands run in no login shell, so source conda's etc/profile.d/conda.sh before `conda activate`"
    if ".bashrc" in text and ">>" in text and not (env.is_login and is_setup):
        yield "Ray's units read no ~/.bashrc. Put variables in ray_env_vars"
    if env.used and env.replaced and env.used.name.rpartition("/")[2] + "/bin" in text:
        yield "it names the environment that rayfleet replaces. Use plain `python` or `pip`"
