"""Where the user's repositories and mounted files are on a host. The package _code puts them there.

code.json has the commits that a head has resolved as `pins`, and the installed `repos` and `mounts` by their path.
"""

from __future__ import annotations

import os
import pwd
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .._core.settings import ClusterSettings, CodeSettings
from .changes import Changes, to_json
from .layout import Layout

RECORD = "code.json"


def home(settings: ClusterSettings) -> Path:
    """The home of Ray's account, even before the account exists."""
    layout = Layout(settings)
    try:
        return Path(pwd.getpwnam(settings["user"] or layout.account).pw_dir) if layout.systemd else Path.home()
    except KeyError:
        return layout.data / "home"


def path_of(settings: ClusterSettings, dest: str) -> Path:
    return home(settings) / dest[2:] if dest.startswith("~") else Path(dest)


def destinations(settings: CodeSettings) -> list[str]:
    dests = [*(repo["dest"] for repo in settings["git_repos"]), *settings["file_mounts"]]
    return [str(path_of(settings, dest)) for dest in dests]


def stamp(path: Path | str) -> list[int] | None:
    """The size, time and mode of a file, which show whether it was edited."""
    try:
        info = os.lstat(path)
    except OSError:
        return None
    return [info.st_size, info.st_mtime_ns, info.st_mode]


def files_of(record: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    return {path: file for mount in record.get("mounts", {}).values() for path, file in mount.get("files", {}).items()}


def mounted(layout: Layout) -> set[str]:
    return set(files_of(layout.read(RECORD)))


def untouched(layout: Layout) -> set[str]:
    return {path for path, file in files_of(layout.read(RECORD)).items() if stamp(path) == file["stamp"]}


def adopt(layout: Layout, paths: set[str]) -> list[str]:
    """Accept what setup commands have changed in these mounted files, and return the files that they changed."""
    record = layout.read(RECORD)
    edited = {path: file for path, file in files_of(record).items() if path in paths and stamp(path) != file["stamp"]}
    for path, file in edited.items():
        file.update(stamp=stamp(path), adopted=True)
    if edited:
        Changes().write(layout.config / RECORD, to_json(record), 0o600, show=False)
    return list(edited)


def _head(path: Path) -> str:
    try:
        return (path / ".git/HEAD").read_text().strip()
    except OSError:
        return ""


def current(settings: CodeSettings) -> dict[str, Any] | None:
    """By `dest`, the commits and mount ids that are unchanged since their install. None if there never was one."""
    record = Layout(settings).read(RECORD)
    if not record:
        return None
    repos, mounts, stale = {}, {}, set(record["mounts"])
    for repo in settings["git_repos"]:
        path = path_of(settings, repo["dest"])
        known = record["repos"].get(str(path), {})
        if known.get("repo") == repo["repo"] and known.get("done") and known["commit"] == _head(path):
            repos[repo["dest"]] = known["commit"]
    for dest in settings["file_mounts"]:
        name = str(path_of(settings, dest))
        known = record["mounts"].get(name)
        stale.discard(name)
        if known and all(stamp(path) == file["stamp"] for path, file in known["files"].items()):
            mounts[dest] = known["id"]
    # A mount that is to be removed may have hidden another's files, so all mounts are then unpacked again.
    return {"repos": repos, "mounts": {} if stale else mounts, "stale": bool(stale)}
