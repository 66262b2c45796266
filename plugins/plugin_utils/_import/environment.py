"""The Python environment that a `ray up` file's commands make or enter before they start Ray."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from ...module_utils._core import versions
from . import packages, shell, uv_project
from .report import Item
from .shell import Piece, option, program

CONDAS = ("conda", "mamba", "micromamba")
_FIRST_IN_PATH = re.compile(r"PATH=([^:]*/envs/(?P<conda>[^/:]+)|[^:]*/(\.?env|[^/:]*venv[^/:]*))/bin/?:.*")
_MODULES = (("-m", "venv"), ("-m", "virtualenv"))
_SYSTEM = ("/usr", "/usr/local", "")


class Env(NamedTuple):
    conda: bool
    # A folder, or a conda environment's name.
    name: str


def _operands(words: Sequence[str], take_values: Sequence[str]) -> list[str]:
    return [word for flag, word in zip(["", *words], words) if flag not in take_values and not word.startswith("-")]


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
        # The `uv run` that installs its project, where no setup command does that.
        self.syncs_at_start: tuple[Item, str, Sequence[str]] | None = None
        self._folder = home

    @property
    def is_ours(self) -> bool:
        given = ("ray_env_path", "ray_conda_env", "ray_login_env", "ray_container_image")
        return not any(name in self._vars for name in given)

    @property
    def is_login(self) -> bool:
        return "ray_login_env" in self._vars

    @property
    def in_container(self) -> bool:
        return "ray_container_image" in self._vars

    def pieces(self, item: Item) -> Iterator[Piece]:
        """The parts of a command. Meanwhile, relative paths start where its `cd` has gone."""
        for piece in shell.split(item.text()):
            yield piece
            if program(piece.words) in ("cd", "pushd"):
                self._folder = self.path(piece.words[-1] if piece.words[1:] else "~")
        self._folder = self._home

    def path(self, word: str) -> str:
        word = re.sub(r"^(~|\$HOME|\$\{HOME\})(?=/|$)", lambda _: self._home, word)
        return posixpath.normpath(posixpath.join(self._folder, word))

    def from_home(self, path: str) -> str:
        """For a command, whose shell knows where the home really is."""
        return "~/" + posixpath.relpath(path, self._home) if f"{path}/".startswith(f"{self._home}/") else path

    def with_mounts(self, command: str, item: Item) -> str:
        """While an image is added to, `~` is the image's own home, and the mounted files are in that of Ray's user."""
        for target in self._mounts if self.in_container else ():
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
        if program(words) in CONDAS and words[1:2] == ("activate",):
            return self._conda(words[2] if words[2:] else "base")
        if program(words) in ("source", ".") and program(words[1:]) == "activate":
            if words[2:] or words[1] == "activate":
                return self._conda(words[2] if words[2:] else "base")
            return self.holding(words[1])
        if program(words) == "export" and (first := _FIRST_IN_PATH.fullmatch(words[-1])):
            return Env(True, first["conda"]) if first["conda"] else Env(False, self.path(first[1]))
        return None

    def holding(self, executable: str) -> Env | None:
        """The environment that a path such as /srv/venv/bin/ray is in."""
        folder, _, _ = self.path(executable).rpartition("/bin/")
        if "bin/" not in executable or folder in (*_SYSTEM, f"{self._home}/.local"):
            return None
        return Env(False, folder)

    def made(self, words: Sequence[str]) -> Env | None:
        if program(words) in CONDAS and "create" in words[1:3]:
            name = option(words, "-n", "--name", "-p", "--prefix")
            # Without a name, the file has it: it is taken to be the one that Ray uses.
            return self._conda(name) if name else self.used if self.used and self.used.conda else None
        if program(words) == "uv" and "sync" in words[1:] and "pip" not in words[1:2]:
            return self._of_project(words)
        if program(words) == "virtualenv" or (program(words), *words[1:2]) == ("uv", "venv") or words[1:3] in _MODULES:
            rest = words[3 if words[1:2] == ("-m",) else 2 if program(words) == "uv" else 1 :]
            folders = _operands(rest, ("-p", "--python", "--prompt"))
            return Env(False, self.path(folders[-1] if folders else ".venv"))
        return None

    def _of_project(self, words: Sequence[str]) -> Env:
        return Env(False, self.path(f"{uv_project.folder(words)}/.venv"))

    def _of_runner(self, runner: Sequence[str], item: Item) -> Env | None:
        if program(runner) in CONDAS and (name := option(runner, "-n", "--name", "-p", "--prefix")):
            return self._conda(name)
        if program(runner) == "uv" and "run" in runner:
            return None if "--active" in runner else self._of_project(runner)
        if runner and program(runner) not in CONDAS:
            fix = "Name the packages in ray_pip_packages, or an environment that exists in ray_env_path"
            item.warn(f"Ray does not run in the environment of {program(runner)}. {fix}")
        return None

    def find(self, start: Iterable[Item], setup: Sequence[Item]) -> None:
        """Choose Ray's environment: that of a start command, or else the one that ~/.bashrc is made to enter."""
        found: list[tuple[Item, Env | None]] = []
        made: list[tuple[Env | None, Sequence[str]]] = []
        for item in setup:
            for piece in map(shell.unguarded, self.pieces(item)):
                added = shell.split(shell.added_to_profile(piece) or "")
                found[:0] = [(item, self.entered(inner.words)) for inner in added]
                made.append((self.made(piece.words), piece.words))
        started, runners = [], {}
        for item in start:
            env = None
            for piece in self.pieces(item):
                env = self.entered(piece.words) or env
                if (call := shell.ray_call(piece)) and call.verb == "start":
                    started.append((item, self._of_runner(call.runner, item) or self.holding(call.executable) or env))
                    runners[item.place] = call.runner
        named = [(item, env) for item, env in started + found if env]
        if not named:
            return
        item, self.used = named[0]
        for other, env in started:
            if env != self.used and any(each for _, each in started):
                other.warn(f"these nodes now use the environment {self.used.name} too. Set it per group if need be")
        makers = [words for env, words in made if env == self.used]
        self.replaced = bool(makers) or self.used == self.made_by_default
        if program(runner := runners.get(item.place, ())) == "uv":
            self._follow_uv_run(item, runner, makers, any("clone" in words for _, words in made))
        if not self.replaced:
            self._use_existing(self.used, item)

    def _follow_uv_run(self, item: Item, runner: Sequence[str], makers: list[Sequence[str]], clones: bool) -> None:
        """`uv run` makes its project's environment if need be, so a project that the file brings has none yet."""
        project = posixpath.dirname(self.used.name if self.used else "")
        syncs = not {"--no-sync", "--no-project"} & set(runner)
        self.replaced |= syncs and (clones or self._on_controller(project) is not None)
        if self.replaced and syncs and (not makers or uv_project.selection(runner)):
            self.syncs_at_start = item, project, runner
        elif not self.replaced and syncs:
            item.warn(f"`uv run` no longer brings {project}/.venv up to date. Run `uv sync` there after a change")
        for word in shell.options(runner, "--with", "-w"):
            if packages.is_ray(word):
                packages.add_ray(word, item, self._vars)
            else:
                packages.add(word, self._vars)
        for flag in ("--env-file", "--with-requirements", "--with-editable"):
            if option(runner, flag):
                item.dropped(f"{flag} of `uv run`: use ray_env_vars or ray_pip_packages", warn=True)
        if self.replaced and not self.in_container:
            self._take_python(runner, item)

    def _use_existing(self, env: Env, item: Item) -> None:
        in_container = self.in_container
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

    def _take_python(self, words: Sequence[str], item: Item) -> None:
        python = re.search(
            r"(?:(?:^|[ /])python(?:==?)?|(?: --python| -p)[ =])([23]\.[0-9]{1,2}(\.[0-9]{1,2})?)\b", " ".join(words)
        )
        if python and (problem := packages.python_problem(python[1])):
            item.changed(f"{problem}, so the hosts' own or {versions.DEFAULT_PYTHON} is used", warn=True)
        elif python:
            self._vars["ray_python_version"] = python[1]
            item.changed(f"ray_python_version: {python[1]}")

    def build_instead(self, words: Sequence[str], item: Item) -> None:
        """Carry over what a command that made or filled Ray's environment put in it."""
        item.changed("rayfleet builds Ray's environment, in a folder of its own")
        if self.in_container:
            item.warn("Ray runs on the image's own Python, not in the environment that this makes")
            return
        self._take_python(words, item)
        if "--system-site-packages" in words or option(words, "--clone"):
            item.warn("the new environment does not get the packages of another. Name them in ray_pip_packages")
        if program(words) not in CONDAS:
            return
        if file := option(words, "-f", "--file"):
            self._conda_file(self.path(file), item)
        if set(shell.options(words, "-c", "--channel")) - {"conda-forge"}:
            item.warn("conda packages come from conda-forge only")
        takes_value = ("-n", "--name", "-p", "--prefix", "-c", "--channel", "-f", "--file", "--clone", "--solver")
        wanted = _operands(words[3 if words[1] == "env" else 2 :], takes_value)
        if wanted := [word for word in wanted if not re.match(r"(python|pip)($|[=<>])", word)]:
            self._vars["ray_conda_packages"] = list(dict.fromkeys([*self._vars.get("ray_conda_packages", ()), *wanted]))
            item.changed(f"ray_conda_packages: {', '.join(wanted)}")

    def is_filled_by(self, words: Sequence[str]) -> bool:
        """Whether conda adds packages to the environment in whose place rayfleet builds one."""
        if program(words) not in CONDAS or (words[1:2] != ("install",) and words[1:3] != ("env", "update")):
            return False
        name = option(words, "-n", "--name", "-p", "--prefix")
        return self.is_ours and (not self.used or self.used.conda) and (not name or self._conda(name) == self.used)

    def _on_controller(self, remote: str) -> str | None:
        for target, source in self._mounts.items():
            below = posixpath.relpath(remote, self.path(target if target.startswith(("/", "~")) else f"~/{target}"))
            if not below.startswith(".."):
                return posixpath.normpath(posixpath.join(source, below))
        return None

    def _conda_file(self, remote: str, item: Item) -> None:
        if source := self._on_controller(remote):
            self._vars["ray_conda_file"] = source
            item.changed(f"ray_conda_file: {source}")
        else:
            item.warn("its environment file is not among file_mounts. Set ray_conda_file to your own copy")
