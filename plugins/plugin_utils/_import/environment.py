"""The Python environment that a `ray up` file's commands make or enter before they start Ray."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ...module_utils._core import versions
from . import packages, shell
from .report import Item

_CONDAS = ("conda", "mamba", "micromamba")
_SYSTEM = ("/usr", "/usr/local", "")


class Env(NamedTuple):
    conda: bool
    # A folder, or a conda environment's name.
    name: str


def program(words: Sequence[str]) -> str:
    return posixpath.basename(words[0]) if words else ""


def _option(words: Sequence[str], *flags: str) -> str | None:
    spread = [part for word in words for part in (word.split("=", 1) if word.startswith("--") else [word])]
    return next((value for flag, value in zip(spread, spread[1:]) if flag in flags), None)


def sets_up_conda(text: str) -> bool:
    return bool(
        re.fullmatch(r"""(source|\.) \S+/(conda\.sh|\.bashrc|\.profile)|eval .*conda shell\.\w+ hook.*""", text)
    )


class Environment:
    def __init__(self, home: str, mounts: dict[str, str], variables: dict[str, Any]) -> None:
        self._home, self._mounts, self._vars = home, mounts, variables
        self.used: Env | None = None
        # The commands make it. Ours would have to exist before they run, so we build our own in its place.
        self.replaced = False
        self.made_by_default: Env | None = None

    @property
    def is_ours(self) -> bool:
        return not any(name in self._vars for name in ("ray_env_path", "ray_conda_env", "ray_container_image"))

    def path(self, word: str) -> str:
        word = re.sub(r"^(~|\$HOME|\$\{HOME\})(?=/|$)", lambda _: self._home, word)
        return posixpath.normpath(posixpath.join(self._home, word))

    def with_mounts(self, command: str, item: Item) -> str:
        """While an image is added to, `~` is the image's own home, and the mounted files are in that of Ray's user."""
        for target in self._mounts if "ray_container_image" in self._vars else ():
            if not target.startswith("~/") or not (name := re.escape(target[2:].strip("/"))):
                continue
            moved = re.sub(rf"(?:(?<![^\s=])~|\$HOME|\$\{{HOME\}})(?=/{name}(?![\w.-]))", "$RAYFLEET_HOME", command)
            if moved != command:
                item.changed(f"In the image, {target} is under $RAYFLEET_HOME")
            elif re.search(rf"(?<!\S)(?:cd {name}(?![\w.-])|(?:\./)?{name}/)", command):
                item.warn(f"it starts in the image's own home. Name {target} as $RAYFLEET_HOME{target[1:]}")
            command = moved
        return command

    def _conda(self, name: str) -> Env:
        return Env(True, self.path(name) if "/" in name else name)

    def entered(self, words: Sequence[str]) -> Env | None:
        if program(words) in _CONDAS and words[1:2] == ("activate",):
            return self._conda(words[2] if words[2:] else "base")
        if program(words) in ("source", ".") and program(words[1:]) == "activate":
            if words[2:] or words[1] == "activate":
                return self._conda(words[2] if words[2:] else "base")
            return self.holding(words[1])
        return None

    def holding(self, executable: str) -> Env | None:
        """The environment that a path such as /srv/venv/bin/ray is in."""
        folder, _, _ = self.path(executable).rpartition("/bin/")
        if "/bin/" not in executable or folder in (*_SYSTEM, f"{self._home}/.local"):
            return None
        return Env(False, folder)

    def made(self, words: Sequence[str]) -> Env | None:
        if program(words) in _CONDAS and "create" in words[1:3]:
            name = _option(words, "-n", "--name", "-p", "--prefix")
            # Without a name, the file has it: it is taken to be the one that Ray uses.
            return self._conda(name) if name else self.used if self.used and self.used.conda else None
        if program(words) == "virtualenv" or words[1:3] == ("-m", "venv") or words[:2] == ("uv", "venv"):
            return Env(False, self.path(words[-1]))
        return None

    def find(self, start: Iterable[Item], setup: Iterable[Item]) -> None:
        """Choose Ray's environment: that of a start command, or else the one that ~/.bashrc is made to enter."""
        setup_pieces = [(item, shell.unguarded(piece)) for item in setup for piece in shell.split(item.text())]
        found = [
            (item, self.entered(inner.words))
            for item, piece in setup_pieces
            for inner in shell.split(shell.added_to_profile(piece) or "")
        ][::-1]
        started = []
        for item in start:
            env = None
            for piece in shell.split(item.text()):
                env = self.entered(piece.words) or env
                _, words = shell.command_of(piece.words)
                if program(words) == "ray" and "start" in words[1:]:
                    started.append((item, self.holding(words[0]) or env))
        named = [(item, env) for item, env in started + found if env]
        if not named:
            return
        item, self.used = named[0]
        for other, env in started:
            if env != self.used and any(each for _, each in started):
                other.warn(f"these nodes now use the environment {self.used.name} too. Set it per group if need be")
        self.replaced = self.used in (self.made_by_default, *(self.made(piece.words) for _, piece in setup_pieces))
        if not self.replaced:
            self._use_existing(self.used, item)

    def _use_existing(self, env: Env, item: Item) -> None:
        in_container = "ray_container_image" in self._vars
        if "$" in env.name or not env.name.isprintable() or (in_container and env.conda):
            instead = "ray_container_python" if in_container else "ray_conda_env" if env.conda else "ray_env_path"
            item.dropped(f"The environment that it enters cannot be told from here. Set {instead}", warn=True)
        elif in_container:
            self._vars["ray_container_python"] = f"{env.name}/bin/python"
            item.changed(f"ray_container_python: {env.name}/bin/python")
        else:
            name = "ray_conda_env" if env.conda else "ray_env_path"
            self._vars[name] = env.name
            item.changed(f"{name}: {env.name}")
            if env.conda:
                packages.warn_of_old_python(env.name, item)

    def build_instead(self, words: Sequence[str], item: Item) -> None:
        """Carry over what the command that made Ray's environment put in it."""
        item.changed("rayfleet builds Ray's environment, in a folder of its own")
        if "ray_container_image" in self._vars:
            item.warn("Ray runs on the image's own Python, not in the environment that this makes")
            return
        python = re.search(r"(?:^|[ /])python(?:==?)?([0-9]\.[0-9]{1,2}(\.[0-9]{1,2})?)\b", " ".join(words))
        if python and (problem := packages.python_problem(python[1])):
            item.changed(f"{problem}, so the hosts' own or {versions.DEFAULT_PYTHON} is used", warn=True)
        elif python:
            self._vars["ray_python_version"] = python[1]
            item.changed(f"ray_python_version: {python[1]}")
        if program(words) not in _CONDAS:
            return
        if file := _option(words, "-f", "--file"):
            self._conda_file(self.path(file), item)
        if (channel := _option(words, "-c", "--channel")) and channel != "conda-forge":
            item.warn("conda packages come from conda-forge only")
        takes_value = ("-n", "--name", "-p", "--prefix", "-c", "--channel", "-f", "--file", "--clone")
        rest = words[words.index("create") :]
        wanted = [word for flag, word in zip(rest, rest[1:]) if flag not in takes_value and not word.startswith("-")]
        if wanted := [word for word in wanted if not re.match(r"(python|pip)($|[=<>])", word)]:
            self._vars["ray_conda_packages"] = wanted
            item.changed(f"ray_conda_packages: {', '.join(wanted)}")

    def _conda_file(self, remote: str, item: Item) -> None:
        for target, source in self._mounts.items():
            below = posixpath.relpath(remote, self.path(target))
            if not below.startswith(".."):
                self._vars["ray_conda_file"] = posixpath.normpath(posixpath.join(source, below))
                item.changed(f"ray_conda_file: {self._vars['ray_conda_file']}")
                return
        item.warn("its environment file is not among file_mounts. Set ray_conda_file to your own copy")
