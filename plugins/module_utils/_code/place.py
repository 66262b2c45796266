"""Gives a node the user's repositories and mounted files, and takes them away again.

What a node should have is `repos`, a list of {repo, dest, commit}, and `mounts`, a list of {dest, id}.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from .._core.settings import ClusterSettings, CodeSettings, LayoutSettings
from .._core.values import listed
from .._jobs.home_files import MOUNTED
from .._system import code_paths
from .._system.changes import Changes, to_json
from .._system.layout import Layout
from .._system.system import HostError
from . import checkout, neighbours, origin, owners
from .mounts import Mount
from .neighbours import Neighbours

Data = Mapping[str, Any]


class Source(Protocol):
    logins: Data

    def bundle(self, repo: Data, target: Path, base: str | None) -> None: ...

    def archive(self, mount_id: str, scratch: Path) -> str: ...


class FromController:
    """Commits come from their origin, and archives have been sent here."""

    def __init__(self, layout: Layout, archives: Mapping[str, str], logins: Data) -> None:
        self.layout, self.archives, self.logins = layout, archives, logins

    def bundle(self, repo: Data, target: Path, base: str | None) -> None:
        origin.Origin(self.layout, repo["repo"], self.logins).bundle(repo["commit"], target, base)

    def archive(self, mount_id: str, scratch: Path) -> str:
        if mount_id not in self.archives:
            raise HostError("Files of ray_file_mounts were changed on this host during the run. Run again.")
        return self.archives[mount_id]


def pin_name(repo: Data) -> str:
    return f"{repo['repo']} {repo['version']}"


@contextlib.contextmanager
def _record(layout: Layout, changes: Changes) -> Iterator[dict[str, Any]]:
    """Yield code.json under the cluster's lock, and write it afterwards. That is not reported as a change."""
    with changes.lock(layout.software, layout.mode):
        record = {"pins": {}, "repos": {}, "mounts": {}, **layout.read(code_paths.RECORD)}
        inherited = neighbours.inherit(layout, record)
        try:
            yield record
        finally:
            if not changes.check:
                Changes().write(layout.config / code_paths.RECORD, to_json(record), 0o600, show=False)
                if stamps := [file["stamp"][:2] for file in code_paths.files_of(record).values() if file.get("stamp")]:
                    Changes().write(layout.config / MOUNTED, to_json({"stamps": stamps}), show=False)
                for path in inherited:
                    path.unlink()


def pin_commits(
    settings: LayoutSettings, repos: Sequence[Data], logins: Data, keep: Sequence[str], changes: Changes
) -> Data:
    """Return the `pins`: each repository's commit, by pin_name. Those in `keep` stay as this host has resolved them."""
    layout = Layout(settings)
    with _record(layout, changes) as record:
        pins = {name: commit for name, commit in record["pins"].items() if name in keep}
        for repo in repos:
            if pin_name(repo) not in pins:
                has_git = origin.require_git(changes)
                found = origin.Origin(layout, repo["repo"], logins).resolve(repo["version"]) if has_git else ""
                pins[pin_name(repo)] = found or repo["version"]
        # A run on some of the hosts does not know the others' repositories.
        record["pins"].update(pins)
        return {"pins": pins}


def _place_repos(
    settings: ClusterSettings, repos: Sequence[Data], source: Source, record: Data, changes: Changes
) -> None:
    user = owners.ray_user(settings, changes)
    for repo in sorted(repos, key=lambda repo: repo["dest"]):
        path = code_paths.path_of(settings, repo["dest"])
        if origin.require_git(changes):
            checkout.update(
                path,
                repo,
                record["repos"].setdefault(str(path), {}),
                user=user,
                write_bundle=partial(source.bundle, repo),
                logins=source.logins,
                scratch=Layout(settings).software,
                changes=changes,
            )


def _place_mount(
    settings: ClusterSettings, mount: Data, source: Source, record: Data, changes: Changes, others: Neighbours
) -> list[str]:
    path = code_paths.path_of(settings, mount["dest"])
    work = Mount(str(path), record["mounts"], owners.ray_user(settings, changes), changes, others)
    work.record["id"] = ""
    with origin.private_folder(None if changes.check else Layout(settings).software, os.geteuid()) as scratch:
        work.unpack(source.archive(mount["id"], scratch), path, mount["dest"].endswith("/"))
    work.record["id"] = mount["id"]
    return work.kept


def lacking(wanted: Data, current: Data | None) -> dict[str, list[Data]]:
    has = current or {"repos": {}, "mounts": {}}
    return {
        "repos": [repo for repo in wanted["repos"] if has["repos"].get(repo["dest"]) != repo["commit"]],
        "mounts": [mount for mount in wanted["mounts"] if has["mounts"].get(mount["dest"]) != mount["id"]],
    }


def apply(settings: CodeSettings, wanted: Data, source: Source, changes: Changes) -> list[str]:
    """Install what is wanted, and return the new names of the files that had to be moved out of the way."""
    kept, others = [], Neighbours(Layout(settings))
    with _record(Layout(settings), changes) as record:
        todo = lacking(wanted, code_paths.current(settings))
        names = {str(code_paths.path_of(settings, mount["dest"])) for mount in wanted["mounts"]}
        for name in sorted(set(record["mounts"]) - names, reverse=True):
            Mount(name, record["mounts"], None, changes, others).remove()
            del record["mounts"][name]
        if todo["repos"]:
            _place_repos(settings, todo["repos"], source, record, changes)
        for mount in sorted(todo["mounts"], key=lambda mount: mount["dest"]):
            kept += _place_mount(settings, mount, source, record, changes, others)
        if not changes.check:
            others.pass_on()
    return kept


def remove(layout: Layout, changes: Changes) -> None:
    """Remove our files and clones, except those that have been changed or that another cluster uses.

    The caller holds the cluster's lock.
    """
    record, others = {"repos": {}, "mounts": {}, **layout.read(code_paths.RECORD)}, Neighbours(layout)
    with others.locked([*record["mounts"], *record["repos"]]):
        neighbours.inherit(layout, record)
        for name in sorted(record["mounts"], reverse=True):
            Mount(name, record["mounts"], None, changes, others).remove()
        for name in sorted(record["repos"], reverse=True):
            checkout.remove(Path(name), record["repos"][name], changes, others)
        if not changes.check:
            others.pass_on()
            others.transfer_ownership()
            # From here on, the others see that this cluster uses nothing.
            (layout.config / code_paths.RECORD).unlink(missing_ok=True)
    changes.remove(layout.software / "git")
    changes.left[:] = [left for left in changes.left if os.path.lexists(left.path)]


def apply_from_controller(settings: CodeSettings, wanted: Data, archives: Data, logins: Data, changes: Changes) -> Data:
    kept = apply(settings, wanted, FromController(Layout(settings), archives, logins), changes)
    warning = f"ray_file_mounts replaced files that it had not written. They were kept: {listed(kept, 5)}"
    return {"warnings": [warning] if kept else []}
