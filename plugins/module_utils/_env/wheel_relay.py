"""Hosts pass the lock's wheels down a tree, so that only one of them asks the index.

A host keeps a wheel only if it has the lock's hash. Whatever does not arrive, uv gets from the index as usual.
"""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

from .._core import requirements
from .._core.settings import EnvSettings
from .._launcher import trees
from .._system import download
from .._system.changes import Changes
from .._system.layout import Layout
from .._system.records import Lock
from .._system.system import HostError
from . import env, locked_wheels
from . import project as projects
from .index import Sources, sources
from .lock import added_by, pins_of
from .locked_wheels import Wheel
from .uv import Uv
from .wheel_stream import Fetch, Route, Server, Store, from_peer, say_done, serves

# Unpacked, packages take up to this many times the room of their wheels.
_UNPACKED = 3


def _from_index(settings: EnvSettings, lock: Lock, pins: str, index_url: str | None) -> Fetch:
    layout, host = Layout(settings), env.this_host()
    uv = Uv(layout.cache, sources(layout, settings, index_url), locked_wheels.folder_in(layout.cache))
    # The lock's wheels are for the oldest glibc among the hosts.
    glibc = lock["platforms"][host["platform"]]["glibc"]
    target = locked_wheels.target_options(lock["python"], host["platform"], glibc)
    urls = locked_wheels.find(uv, projects.of(settings), pins, target)
    return lambda wheel: download.blocks(urls[wheel], uv.sources.env) if wheel in urls else ()


def _relay(store: Store, route: Route, key: str, from_index: Callable[[], Fetch], has_all: Callable[[], None]) -> None:
    server = None
    # The port may be taken.
    with contextlib.suppress(OSError):
        server = Server(route, key, store) if route["clients"] or route["open_seconds"] else None
    if (source := route["source"]) and serves(source, key, route["own"]):
        store.fill(from_peer(source, key))
        say_done(source, key, route["own"])
    elif server:
        store.fill(from_index())
    has_all()
    if server:
        server.wait()


def _in_background(work: Callable[[Callable[[], None]], None]) -> None:
    """Run `work` in a process that may outlive this call. Return once it has called its argument, or has ended."""
    read_end, write_end = os.pipe()
    if not os.fork():
        try:
            os.setsid()
            os.chdir("/")
            for stream in range(3):
                os.dup2(os.open(os.devnull, os.O_RDWR), stream)
            work(partial(os.close, write_end))
        finally:
            os._exit(0)
    os.close(write_end)
    with open(read_end, "rb") as pipe:
        pipe.read()


def _new_pins(settings: EnvSettings, pins: str) -> str:
    """Those that the environment in use lacks. uv has the others in its cache."""
    layout = Layout(settings)
    if not env.installed(layout, settings):
        return f"{pins}uv\n"
    entry = layout.read("env.json")["lock"]["platforms"][env.this_host()["platform"]]
    known = set((pins_of(entry, added_by(settings)) or "").splitlines())
    return requirements.as_text(line for line in pins.splitlines() if line not in known)


def _prepare(folder: Path, wheels: Iterable[Wheel]) -> None:
    folder.mkdir(0o700, exist_ok=True)
    for name in set(os.listdir(folder)) - {wheel.file for wheel in wheels}:
        (folder / name).unlink(missing_ok=True)


def _leave_room(folder: Path) -> None:
    """An environment that fits the disk must not fail for the wheels beside it."""
    size = sum(path.stat().st_size for path in folder.glob("*.whl"))
    if shutil.disk_usage(folder).free < _UNPACKED * size + env.NEEDED_BYTES:
        trees.remove(folder)


def gather(
    settings: EnvSettings,
    lock: Lock,
    route_for: Callable[[Sequence[Wheel]], Route],
    key: str,
    changes: Changes,
    index_url: str | None,
) -> None:
    """Get the wheels that the lock's environment needs, unless it is built. Hosts that share them have one `key`."""
    layout, entry = Layout(settings), lock["platforms"].get(env.this_host()["platform"], {})
    pins = pins_of(entry, added_by(settings)) or ""
    wheels, folder = locked_wheels.of(entry, _new_pins(settings, pins)), locked_wheels.folder_in(layout.cache)
    if wheels and not changes.check and not env.is_built(settings, lock):
        # If the disk is full, the install says so.
        with contextlib.suppress(OSError, HostError):
            with changes.lock(layout.software, layout.mode):
                layout.cache.mkdir(exist_ok=True)
                _prepare(folder, [*wheels, *locked_wheels.of(entry, pins)])
            from_index = partial(_from_index, settings, lock, pins, index_url)
            _in_background(partial(_relay, Store(folder, wheels), route_for(wheels), key, from_index))
            with changes.lock(layout.software, layout.mode):
                # This takes uv from its wheel, unless the host has it.
                Uv(layout.cache, Sources(links=[str(folder)]))
        with contextlib.suppress(OSError):
            _leave_room(folder)


def install(
    settings: EnvSettings,
    lock: Lock,
    route: Route,
    key: str,
    changes: Changes,
    index_url: str | None,
    conda_channel: str | None,
) -> dict[str, str]:
    """Get the wheels, and build the lock's environment."""
    gather(settings, lock, lambda _: route, key, changes, index_url)
    return {"python": env.install(settings, lock, changes, index_url, conda_channel)}
