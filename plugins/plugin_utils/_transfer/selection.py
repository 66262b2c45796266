"""Chooses the files of a folder that go to the cluster, for `submit` and for ray_file_mounts alike."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from . import ignore
from .ignore import Rule


class Scope(NamedTuple):
    """The ignore files that apply in a folder, and what git tracks there in spite of them.

    Both go by paths from the top of a repository. `prefix` is the folder's own, with a slash at its end.
    """

    prefix: str = ""
    rules: Sequence[Rule] = ()
    tracked: frozenset[str] = frozenset()
    is_ignored: bool = False

    def reading(self, *files: Path) -> Scope:
        found = [rule for file in files if file.is_file() for rule in ignore.of_file(file.read_bytes(), self.prefix)]
        return self._replace(rules=[*self.rules, *found])

    def ignores(self, name: str, is_folder: bool) -> bool:
        return self.is_ignored or bool(ignore.verdict(self.rules, self.prefix + name, is_folder))

    def enter(self, name: str) -> Scope:
        return self._replace(prefix=f"{self.prefix}{name}/", is_ignored=self.ignores(name, True))


def _git(folder: Path, *words: str) -> str:
    try:
        return os.fsdecode(subprocess.run(["git", *words], cwd=folder, capture_output=True, check=True).stdout)
    except (OSError, subprocess.CalledProcessError):
        return ""


def repository_scope(folder: Path) -> Scope:
    """What applies to a folder from outside it. Nothing does outside a repository, or without git."""
    found = _git(folder, "rev-parse", "--show-toplevel", "--git-path", "info/exclude", "--show-prefix").split("\n")
    if len(found) != 4:
        return Scope()
    top, prefix = Path(found[0]), found[2]
    usual = Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "git/ignore")
    personal = top / (_git(folder, "config", "--path", "core.excludesFile").removesuffix("\n") or usual)
    files = _git(folder, "ls-files", "-z", "--full-name").split("\0")[:-1]
    above = {name[:end] for name in files for end, letter in enumerate(name) if letter == "/"}
    scope = Scope(tracked=frozenset([*files, *above])).reading(personal, folder / found[1])
    for part in prefix.split("/")[:-1]:
        scope = scope.reading(top / scope.prefix / ".gitignore").enter(part)
    return scope


class Selection:
    """`excludes` count for more than the files named in `filters`, as patterns on git's command line do.

    With `as_job`, a link stands for what it leads to, and a repository in the folder has its own rules.
    """

    def __init__(self, root: Path, excludes: Sequence[str], filters: Sequence[str], as_job: bool = False) -> None:
        self.root, self.filters, self.as_job = root, filters, as_job
        self.excludes = ignore.of_patterns(excludes)
        # What no pattern has left out and still cannot be sent, each with the reason.
        self.skipped: list[str] = []

    def names(self, scope: Scope) -> Iterator[str]:
        """In order. A folder's name ends in a slash, and comes before those of its content."""
        return self._walk("", scope, [self.root.resolve()])

    def _leaves_out(self, folder: str, name: str, is_folder: bool, scope: Scope) -> bool:
        if (verdict := ignore.verdict(self.excludes, folder + name, is_folder)) is not None:
            return verdict
        return scope.ignores(name, is_folder) and scope.prefix + name not in scope.tracked

    def _obstacle(self, folder: str, entry: os.DirEntry[str], scope: Scope, above: Sequence[Path]) -> str:
        if not entry.is_symlink():
            return "" if entry.is_dir() or entry.is_file() else "neither a file nor a folder"
        if not self.as_job or os.path.isfile(entry):
            return ""
        if not os.path.isdir(entry):
            return "a link to no file or folder"
        target = Path(entry).resolve()
        if any(path.is_relative_to(target) for path in above):
            return "a link to a folder that holds it"
        # To git a link is a file, so `data/` does not match it. But whoever wrote that does not want the data sent.
        untracked = scope._replace(tracked=frozenset())
        as_folder, as_file = (self._leaves_out(folder, entry.name, kind, untracked) for kind in (True, False))
        return "a link to a folder that a pattern leaves out" if as_folder or as_file else ""

    def _walk(self, folder: str, scope: Scope, above: Sequence[Path]) -> Iterator[str]:
        scope = scope.reading(*(self.root / folder / name for name in self.filters))
        for entry in sorted(os.scandir(self.root / folder), key=lambda entry: entry.name):
            name = folder + entry.name
            if self._leaves_out(folder, entry.name, entry.is_dir(follow_symlinks=False), scope):
                continue
            if obstacle := self._obstacle(folder, entry, scope, above):
                self.skipped.append(f"{name} ({obstacle})")
            elif entry.is_dir(follow_symlinks=self.as_job):
                yield f"{name}/"
                yield from self._walk(f"{name}/", self._inside(name, entry, scope), [*above, Path(entry).resolve()])
            else:
                yield name

    def _inside(self, name: str, entry: os.DirEntry[str], scope: Scope) -> Scope:
        if self.as_job and os.path.lexists(Path(entry, ".git")):
            return repository_scope(Path(entry))
        inner = scope.enter(entry.name)
        return inner._replace(is_ignored=False) if ignore.verdict(self.excludes, name, True) is False else inner
