"""Artifacts are the commits, mounted files and bytecode that a head keeps for workers that configure themselves."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

from .._code import origin, place
from .._core.settings import LayoutSettings
from .._system.changes import Changes
from .._system.layout import Layout
from .._system.system import HostError

Data = Mapping[str, Any]
PRIVATE = Path("/var/lib/private")
GONE = "The head no longer has the code that it offered. Run site.yml."
_STORED_IN = "parcels"
_BLOCK = 4 * 2**20


def _folder(layout: Layout) -> Path:
    """This is in the state folder of the join service, whose user exists only while it runs. Only root can enter."""
    return PRIVATE / layout.join_unit / _STORED_IN


def make_folder(layout: Layout) -> Path:
    PRIVATE.mkdir(0o700, exist_ok=True)
    PRIVATE.chmod(0o700)
    Changes().folder(_folder(layout))
    return _folder(layout)


def stored(layout: Layout) -> list[str]:
    return sorted(path.name for path in _folder(layout).glob("[0-9a-f]*"))


def names(offered: Iterable[Data]) -> set[str]:
    """The artifacts that workers need for this code."""
    found: set[str] = set()
    for code in offered:
        found |= {*(repo["commit"] for repo in code["repos"]), *(mount["id"] for mount in code["mounts"])}
    return found


def pin_commits(
    settings: LayoutSettings, repos: Sequence[Data], logins: Data, keep: Sequence[str], changes: Changes
) -> Data:
    """Resolve the commits, and list the artifacts that the head has already."""
    return {**place.pin_commits(settings, repos, logins, keep, changes), "stored": stored(Layout(settings))}


def store(
    settings: LayoutSettings,
    repos: Sequence[Data],
    archives: Mapping[str, str],
    needed: Collection[str],
    logins: Data,
    changes: Changes,
) -> None:
    """An artifact is named by its commit, or by the hash of its files. Those that are not `needed` are removed."""
    layout = Layout(settings)
    folder = _folder(layout)
    by_commit = {repo["commit"]: repo["repo"] for repo in repos}
    with changes.lock(layout.software):
        for name in sorted(set(needed) - set(stored(layout))):
            if changes.note(f"keep {by_commit.get(name, 'mounted files')} at {name[:12]} for new workers"):
                make_folder(layout)
                if name in by_commit:
                    origin.Origin(layout, by_commit[name], logins).bundle(name, folder / ".new")
                else:
                    shutil.copyfile(archives[name], folder / ".new")
                (folder / ".new").replace(folder / name)
        for name in set(stored(layout)) - set(needed):
            changes.remove(folder / name)


def path_of(state: Path, name: str) -> Path:
    return state / _STORED_IN / Path(name).name


def block(file: BinaryIO, request: Data) -> bytes:
    return b"+" + os.pread(file.fileno(), _BLOCK, request["offset"])


def read(state: Path, request: Data) -> bytes:
    """A server's answer: `+` and the next block of an artifact, or nothing if the artifact is not here."""
    try:
        with open(path_of(state, request["name"]), "rb") as file:
            return block(file, request)
    except OSError:
        return b""


class FromHead:
    """`ask` returns the head's answer to a request for `read`."""

    def __init__(self, ask: Callable[[Data], bytes]) -> None:
        self.ask = ask
        self.logins: Data = {}

    def _download(self, name: str, target: Path) -> None:
        with open(target, "wb") as file:
            while len(answer := self.ask({"name": name, "offset": file.tell()})) > 1:
                file.write(answer[1:])
        if not answer:
            raise HostError(GONE)

    def bundle(self, repo: Data, target: Path, base: str | None) -> None:
        self._download(repo["commit"], target)

    def archive(self, mount_id: str, scratch: Path) -> str:
        self._download(mount_id, scratch / "archive.zip")
        return str(scratch / "archive.zip")
