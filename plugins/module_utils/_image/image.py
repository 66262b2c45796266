"""Readies a host's disk to become an image."""

from __future__ import annotations

import glob
import os
from collections.abc import Mapping
from pathlib import Path

from .._code import place
from .._core.settings import CodeSettings, EnvSettings
from .._env import lock
from .._launcher import processes
from .._system import code_paths
from .._system.changes import Changes, to_json
from .._system.layout import Layout
from .._system.records import Lock
from .._system.system import HostError, run, which
from . import identity, leaks


def read_lock(settings: EnvSettings) -> dict[str, Lock | None]:
    """This host's `lock` for these settings, if it has one."""
    return {"lock": lock.stored(Layout(settings), settings)}


def prepare(settings: EnvSettings, controller: str, given: Lock | None, changes: Changes) -> None:
    """Refuse a host that must not be wiped, and give any other the lock to install from."""
    identity.require_a_builder(controller)
    adopt(settings, given, changes)


def adopt(settings: EnvSettings, given: Lock | None, changes: Changes) -> None:
    """A host that has a lock for its settings resolves none."""
    if given:
        changes.write(Layout(settings).config / lock.file_name(settings), to_json(given), show=False)


def withdraw_mounts(layout: Layout, changes: Changes) -> None:
    """Delete every mounted file, also one that has been changed since, and put back what it had replaced."""
    mounts = layout.read(code_paths.RECORD).get("mounts", {}).values()
    ours = {Path(name) for mount in mounts for name, file in mount.get("files", {}).items() if file["written"]}
    for path in identity.on_own_disks(sorted(ours), leaks.other_mounts()):
        if path.is_symlink() or not path.is_dir():
            changes.remove(path)
            originals = sorted(path.parent.glob(f"{glob.escape(path.name)}.replaced-*"))
            if originals and changes.note(f"put {originals[0]} back"):
                originals[0].rename(path)


def _finish_environment(layout: Layout, settings: EnvSettings, changes: Changes) -> None:
    installed, record = layout.read("env.json"), layout.read("image.json")
    # Only one builder has resolved the lock, and a head from any of the images must hand out that same one.
    if not settings["env_path"]:
        adopt(settings, installed.get("lock"), changes)
    python = installed.get("python", "")
    if python.startswith(f"{layout.envs}/") and record.get("python") != python and changes.note("compile the bytecode"):
        processes.kill_all(str(layout.envs))
        run([python, "-I", "-m", "compileall", "-qq", "-j0", Path(python).parent.parent / "lib"])
    changes.write(layout.config / "image.json", to_json({"python": python}), show=False)


def _drop_caches(layout: Layout, changes: Changes) -> None:
    for path in (layout.cache / "uv", layout.cache / "conda", layout.wheels, layout.software / "git"):
        changes.remove(path)
    if which("apt-get") and not changes.check:
        run(["apt-get", "clean"])


def seal(settings: CodeSettings, controller: str, secrets: Mapping[str, str], changes: Changes) -> None:
    """`secrets` has the name of each secret's setting, by the secret."""
    identity.require_a_builder(controller)
    layout = Layout(settings)
    # Mounted files may be secret, and every node gets the current ones from the head.
    if settings["file_mounts"]:
        withdraw_mounts(layout, changes)
        place.apply_from_controller(settings, {"repos": [], "mounts": []}, {}, {}, changes)
    _finish_environment(layout, settings, changes)
    _drop_caches(layout, changes)
    identity.remove_credentials(changes)
    # While the host can still be logged in to, so that the user can look.
    found = {} if changes.check else leaks.search(secrets, identity.first_boot(), identity.TRACES)
    if found:
        listed = "".join(f"\n  {path}: {name}" for path, name in sorted(found.items())[:20])
        raise HostError(
            f"These files hold a secret, which every copy of the image would have:{listed}\n"
            "Delete them in the step that writes them, or move that step to ray_pre_start_commands."
        )
    identity.remove(changes)
    if not changes.check:
        os.sync()
        # A snapshot would keep the blocks of deleted files.
        run(["fstrim", "/"])
