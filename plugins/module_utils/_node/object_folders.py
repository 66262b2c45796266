"""The folders for Ray's objects that ray_start_params names. Ray's account can seldom make them itself.

object_folders.json lists those that were `made` for it, each after its parent.
"""

from __future__ import annotations

import os
import pwd
from pathlib import Path

from .._core.settings import Settings
from .._system.changes import Changes, to_json
from .._system.layout import Layout
from .._system.system import HostError, login, run

_FLAGS = ("object-spilling-directory", "plasma-directory")
_FILE = "object_folders.json"
_NOBODY = 65534


def _named(settings: Settings) -> dict[str, Path]:
    given = {flag: Path(str(settings["start_params"].get(flag))) for flag in _FLAGS}
    return {flag: path for flag, path in given.items() if path.is_absolute()}


def _through_mount(settings: Settings, path: Path) -> Path | None:
    """Where the host has a container's path, if one of the user's mounts holds it."""
    mounts = [mount.split(":")[:2] for mount in settings["container_mounts"]] if settings["container_image"] else []
    for source, target in sorted(mounts, key=lambda mount: -len(mount[1])):
        if path.is_relative_to(target):
            return Path(source, path.relative_to(target))
    return None


def _on_the_host(settings: Settings) -> dict[str, Path]:
    return {flag: _through_mount(settings, path) or path for flag, path in _named(settings).items()}


def to_mount(settings: Settings) -> list[str]:
    """The folders that a container needs besides the user's mounts."""
    return [str(path) for path in _named(settings).values() if not _through_mount(settings, path)]


def _user_id(user: str) -> int:
    """An account that is still to be made has the rights of anybody."""
    try:
        return pwd.getpwnam(user).pw_uid
    except KeyError:
        return _NOBODY


def check(layout: Layout, settings: Settings, user: str | None) -> None:
    """`user` is None without root. A folder that exists is somebody's, so it is never handed to Ray's account."""
    for flag, path in _on_the_host(settings).items():
        if str(path) in layout.read(_FILE).get("made", []):
            continue
        nearest = next(folder for folder in (path, *path.parents) if os.path.exists(folder))
        right, verb = ("-x", "enter") if user and nearest != path else ("-w", "write to")
        trial = ["test", "-d", nearest, "-a", "-x", nearest, "-a", right, nearest]
        if run(trial, user=user and _user_id(user)).returncode:
            fix = f"Name a new folder, such as {path / layout.name}" if user and nearest == path else "Name another"
            raise HostError(
                f"ray_start_params sets {flag} to {settings['start_params'][flag]!r}, and "
                f"{user or login(os.geteuid())} cannot {verb} {nearest}. {fix}, or give that account the right."
            )


def make(layout: Layout, settings: Settings, owner: int | None, changes: Changes) -> None:
    for path in _on_the_host(settings).values():
        made: list[str] = layout.read(_FILE).get("made", [])
        if missing := [str(folder) for folder in (*reversed(path.parents), path) if not folder.exists()]:
            made = list(dict.fromkeys([*made, *missing]))
            changes.write(layout.config / _FILE, to_json({"made": made}), show=False)
            if not changes.note(f"make {path}"):
                continue
            changes.folder(path.parent)
            path.mkdir(0o700, exist_ok=True)
        is_anothers = str(path) in made and owner not in (None, path.lstat().st_uid)
        if is_anothers and owner is not None and changes.note(f"give {path} to Ray's account"):
            os.chown(path, owner, -1, follow_symlinks=False)


def remove(layout: Layout, changes: Changes) -> None:
    """Ray's spilled objects go too, unless they may be another cluster's or another host's."""
    is_own_account = layout.node().get("user") == layout.account
    for folder in map(Path, reversed(layout.read(_FILE).get("made", []))):
        if is_own_account and not folder.is_symlink() and not run(["df", "--local", folder]).returncode:
            for spilled in folder.glob("ray_spilled_objects*"):
                changes.remove(spilled)
        changes.remove_if_empty(folder)
