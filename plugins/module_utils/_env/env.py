"""Builds a locked environment beside the one in use, so that a failed build leaves that one working."""

from __future__ import annotations

import contextlib
import json
import os
import platform
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from .._core import requirements, versions
from .._core.settings import EnvSettings
from .._launcher import trees
from .._launcher.config import MARKER
from .._system.changes import Changes, to_json
from .._system.layout import Layout
from .._system.records import HostKind, Lock
from .._system.system import HostError, run, spawn
from . import activation, locked_wheels, login_shell, ray_version
from . import project as projects
from .conda import Conda, this_platform
from .index import sources
from .lock import added_by, covers, kind_of, needs_conda, pins_of
from .uv import Uv

KEPT = 3
DONE = ".rayfleet-complete"
NEEDED_BYTES = 2**30

# With autogroups the kernel divides the CPU among sessions, so the session's niceness must be set as well.
_COMPILE = 'echo 19 > /proc/self/autogroup; sleep 30; exec "$0" -Ic "$1" "$2" "$3"'
# compileall would put temporary files inside the environment. Ray copies the environment for a job's packages, and
# fails if a file vanishes meanwhile.
_COMPILE_ALL = """
import contextlib, importlib.util, os, pathlib, py_compile, sys
folder, draft = sys.argv[1:]
for path in pathlib.Path(folder).rglob("*.py"):
    target = importlib.util.cache_from_source(path)
    with contextlib.suppress(OSError, py_compile.PyCompileError):
        if not os.path.exists(target):
            py_compile.compile(str(path), draft, doraise=True)
            os.makedirs(os.path.dirname(target), exist_ok=True)
            os.replace(draft, target)
"""

# This checks that the environment works, and compiles the modules that a starting node imports.
_WARM_UP = """
import contextlib, gc, importlib, os, sys
gc.disable()
sys.modules["ray.serve.scripts"] = None
import ray.scripts.scripts, ray.dashboard.agent, ray.dashboard.utils as utils
for name in ("ray._private.workers.default_worker", "ray._private.log_monitor", "ray.dashboard.http_server_agent"):
    with contextlib.suppress(Exception):
        importlib.import_module(name)
with contextlib.suppress(Exception):
    utils.get_all_modules(utils.DashboardAgentModule)
os._exit(0)
"""


def this_host() -> HostKind:
    glibc = os.confstr("CS_GNU_LIBC_VERSION") if platform.system() == "Linux" else None
    return {"platform": this_platform(), "python": platform.python_version(), "glibc": (glibc or "0.0").split()[-1]}


def base_python() -> str:
    """The host's Python outside any virtual environment, under a path that survives upgrades if there is one."""
    real = os.path.realpath(sys.executable)
    return "/usr/bin/python3" if os.path.realpath("/usr/bin/python3") == real else real


def require_space(path: Path, needed: int, purpose: str) -> None:
    folder = next(folder for folder in (path, *path.parents) if folder.exists())
    free = shutil.disk_usage(folder).free
    if free < needed:
        raise HostError(
            f"The disk of {folder} is full: {free // 2**20} MiB are free, and {purpose} needs {needed // 2**20} MiB. "
            "Free some space and run again."
        )


@contextlib.contextmanager
def building(layout: Layout, folder: Path, changes: Changes) -> Iterator[None]:
    """The block fills `folder` from nothing. Afterwards it is marked as complete, or is gone if the block failed."""
    trees.remove(folder)
    changes.folder(folder.parent)
    try:
        yield
        # Flush first, so that a power cut cannot leave an incomplete folder marked as complete.
        if layout.systemd:
            run(["sync", "--file-system", folder])
        (folder / DONE).touch()
    except BaseException:
        trees.remove(folder)
        raise


def _variables(lock: Lock) -> dict[str, str]:
    return dict(sorted(lock["inputs"].get("conda", {}).get("variables", {}).items()))


def _folder(layout: Layout, lock: Lock, added: Sequence[str]) -> Path:
    entry = lock["platforms"].get(this_platform(), {})
    conda = entry.get("conda") if needs_conda(lock, platform.python_version()) else None
    return layout.envs / versions.fingerprint([lock["python"], pins_of(entry, added), conda, *_variables(lock).items()])


def _is_usable(folder: Path) -> bool:
    return (folder / DONE).exists() and not ray_version.has_no_tokens(folder)


def is_built(settings: EnvSettings, lock: Lock) -> bool:
    return _is_usable(_folder(Layout(settings), lock, added_by(settings)))


def installed(layout: Layout, settings: EnvSettings) -> str | None:
    """The id of the lock whose environment is ready here. There is none after an upgrade of the host's Python."""
    record, added = layout.read("env.json"), added_by(settings)
    lock = record.get("lock") if record.get("added", []) == added else None
    return lock["id"] if lock and _is_usable(_folder(layout, lock, added)) else None


def python_of(layout: Layout, settings: EnvSettings) -> str | None:
    """The interpreter that Ray is to run with."""
    if settings.get("login_env"):
        return str(login_shell.environment(layout, settings["user"]) / "bin" / "python")
    if name := settings.get("conda_env"):
        return str(activation.find(name, settings["user"]) / "bin" / "python")
    if settings["env_path"]:
        return str(Path(settings["env_path"], "bin", "python").expanduser())
    return layout.read("env.json").get("python")


def _build(settings: EnvSettings, folder: Path, lock: Lock, uv: Uv, channel: str | None) -> None:
    layout, entry = Layout(settings), lock["platforms"][this_platform()]
    python = folder / "bin" / "python"
    if needs_conda(lock, platform.python_version()):
        Conda(layout.cache, channel).install(folder, entry["conda"])
        if variables := _variables(lock):
            (folder / "conda-meta/state").write_text(json.dumps({"env_vars": variables}))
    else:
        uv.run(["venv", "--no-project", "--python", base_python(), folder], "Cannot make a virtual environment")
    project, pins = projects.of(settings), pins_of(entry, added_by(settings)) or ""
    locked_wheels.install(layout.cache, project, python, entry, pins)
    projects.install(uv, project, python, pins)


def _warm_up(folder: Path, lock: Lock) -> None:
    activated = activation.of_prefix(folder) if "conda" in lock["inputs"] else {}
    run([folder / "bin" / "python", "-I", "-c", _WARM_UP], "Ray does not import in the new environment", env=activated)


def _compile_in_background(layout: Layout, folder: Path) -> None:
    """Ray's account cannot write bytecode here, and compiling all of it takes longer than the install."""
    arguments = [folder / "bin" / "python", _COMPILE_ALL, folder / "lib", layout.cache / f"{folder.name}.pyc"]
    spawn(["nice", "-n", "19", "sh", "-c", _COMPILE, *arguments], {"PATH": os.defpath, MARKER: str(layout.envs)})


def _remove_old(layout: Layout, current: Path, changes: Changes) -> None:
    pythons = filter(None, (layout.node().get("python"), layout.launcher_state().get("python")))
    in_use = {current.resolve(), *(Path(python).parent.parent.resolve() for python in pythons)}
    folders = sorted(layout.envs.iterdir(), key=lambda folder: folder.stat().st_mtime)
    for folder in folders[:-KEPT]:
        if folder.resolve() not in in_use:
            changes.remove(folder)
            changes.remove(layout.cache / "uv")
            changes.remove(layout.cache / "conda")


def install(
    settings: EnvSettings,
    lock: Lock,
    changes: Changes,
    index_url: str | None,
    channel: str | None,
    precompile: Callable[[Path], bool] = lambda _: False,
) -> str:
    """Make the lock's environment this node's, and return its interpreter.

    `precompile` gets a new one's folder, and says whether it has added the bytecode of another node's warm-up.
    """
    layout, added = Layout(settings), added_by(settings)
    if not covers(lock, kind_of(this_host(), added)):
        raise HostError(f"The cluster's lock has no Python {lock['python']} for {this_platform()}. Run site.yml again.")
    folder = _folder(layout, lock, added)
    python = str(folder / "bin" / "python")
    with changes.lock(layout.software, layout.mode):
        if not _is_usable(folder):
            require_space(folder, NEEDED_BYTES, "a new environment")
            pinned = requirements.parse(pins_of(lock["platforms"][this_platform()], added) or "")
            pins = requirements.as_text(line.text for line in pinned)
            if changes.note(f"build {folder} with Python {lock['python']} and\n{pins}"):
                if layout.read("env.json").get("python") == python:
                    # What the setup commands installed has gone with the old folder.
                    changes.remove(layout.config / "setup.json")
                with building(layout, folder, changes):
                    _build(settings, folder, lock, Uv(layout.cache, sources(layout, settings, index_url)), channel)
                    if not precompile(folder):
                        _warm_up(folder, lock)
                _compile_in_background(layout, folder)
        record = to_json({"python": python, "lock": lock, **({"added": added} if added else {})})
        if changes.write(layout.config / "env.json", record, show=False) and not changes.check:
            os.utime(folder)
            _remove_old(layout, folder, changes)
    return python
