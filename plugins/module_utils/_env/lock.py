"""Resolves a cluster's Python and packages once, for all of its nodes now and later."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from .._core import requirements, versions
from .._core.settings import EnvSettings, Project, Settings
from .._launcher import trees
from .._system import gpu
from .._system.changes import Changes, to_json
from .._system.layout import Layout
from .._system.records import HostKind, Lock, NodeKind, PlatformPins
from .._system.system import HostError
from . import conda_lock, locked_wheels
from . import project as projects
from .conda import Conda, this_platform
from .index import sources, wheel_folder
from .resolver import Resolver
from .uv import Uv


def inputs_of(settings: EnvSettings) -> dict[str, Any]:
    """The settings that the lock depends on. An unused feature adds no key, since a new key changes every lock's id."""
    inputs = versions.lock_inputs(settings)
    file = settings.get("conda_file") or {}
    if file or settings.get("conda_packages"):
        inputs["pip"] = sorted({*inputs["pip"], *file.get("pip", ())})
        inputs["conda"] = {
            "specs": sorted({*settings["conda_packages"], *file.get("conda", ())}),
            "variables": file.get("variables", {}),
            "cuda": settings["conda_cuda"],
        }
    if settings.get("container_image"):
        inputs["container"] = True
    if project := projects.of(settings):
        inputs["project"] = versions.fingerprint(project)
    return inputs


def file_name(settings: EnvSettings) -> str:
    return f"locks/{versions.fingerprint(inputs_of(settings))}.json"


def stored(layout: Layout, settings: EnvSettings) -> Lock | None:
    """This host's lock for these settings, if it has one."""
    return cast(Lock, layout.read(file_name(settings))) or None


def added_by(settings: EnvSettings) -> list[str]:
    return sorted(settings.get("pool_pip_packages") or ())


def kind_of(host: HostKind, added: Sequence[str]) -> NodeKind:
    return {**host, "packages": list(added)} if added else {**host}


def pins_of(entry: PlatformPins, added: Sequence[str]) -> str | None:
    return entry.get("pools", {}).get(versions.fingerprint(added)) if added else entry.get("pip")


def choose_python(
    asked: str | None, found: Sequence[str], allowed: Mapping[str, Sequence[int]] | None = None
) -> tuple[str, str]:
    """The version and its source: the hosts' own if they agree, Ray runs on it, and the project allows it."""
    usable = [
        each for each in found if versions.minor(each) in versions.HOST_PYTHONS and versions.allows(allowed, each)
    ]
    if asked:
        return asked, "conda"
    if usable and len(set(found)) == 1:
        return found[0], "system"
    if allowed:
        return versions.python_among(allowed), "conda"
    return versions.minor(max(usable, key=versions.numbers, default=versions.DEFAULT_PYTHON)), "conda"


def _new_lock(settings: EnvSettings, hosts: Sequence[HostKind], current: Lock) -> Lock:
    """A lock with no packages yet. It keeps the current lock's Ray and Python unless the user has changed those."""
    inputs = inputs_of(settings)
    lock: Lock = {"inputs": inputs, "ray": inputs["ray"] or versions.RAY, "platforms": {}}
    allowed = projects.of(settings).get("pythons")
    lock["python"], lock["source"] = choose_python(inputs["python"], [host["python"] for host in hosts], allowed)
    if current and current["inputs"]["ray"] == inputs["ray"]:
        lock["ray"] = current["ray"]
    if "conda" in inputs:
        lock["source"] = "conda"
    elif (
        current
        and current["inputs"]["python"] == inputs["python"]
        and "container" not in current["inputs"]
        and versions.allows(allowed, current["python"])
    ):
        lock["python"], lock["source"] = current["python"], current["source"]
    return lock


def _all_pins(entry: PlatformPins) -> str:
    return entry.get("pip", "") + "".join(entry.get("pools", {}).values())


def _pin_together(resolver: Resolver, pools: Sequence[Sequence[str]], preferred: str) -> PlatformPins:
    """All packages are resolved at once, and each kind of node then takes what it needs of them."""
    everything = resolver.resolve(sorted({package for added in pools for package in added}), preferred=preferred)
    if not pools:
        return {"pip": everything}
    shares = {versions.fingerprint(added): resolver.resolve(added, everything) for added in pools}
    return {"pip": resolver.resolve((), everything), "pools": shares}


def _add_pools(resolver: Resolver, entry: PlatformPins, pools: Sequence[Sequence[str]], may_change: bool) -> bool:
    """Keep the versions that the other nodes have, if that can be done. Return whether any pins changed or went."""
    before = dict(entry.get("pools", {}))
    fixed = entry["pip"] + "".join(pins_of(entry, added) or "" for added in pools)
    missing = [added for added in pools if not pins_of(entry, added)]
    try:
        everything = resolver.resolve([package for added in missing for package in added], fixed, _all_pins(entry))
    except HostError:
        together = _pin_together(resolver, pools, _all_pins(entry))
        if not may_change:
            raise HostError(
                "ray_pool_pip_packages needs other versions of packages that the running nodes have, and a change of "
                "those restarts them. Allow their versions, or run on all hosts with -e ray_force=true."
            ) from None
        entry.update(together)
        return True
    # The pins of a pool that this run does not know stay for as long as they agree with the others.
    chosen = {line.name: line.text for line in requirements.parse(everything)}
    kept = {
        key: pins
        for key, pins in before.items()
        if all(chosen.get(line.name, line.text) == line.text for line in requirements.parse(pins))
    }
    entry["pools"] = {**kept, **{versions.fingerprint(added): resolver.resolve(added, everything) for added in missing}}
    return kept != before


def _oldest_glibc(hosts: Sequence[NodeKind], target: str) -> str:
    return min((host["glibc"] for host in hosts if host["platform"] == target), key=versions.numbers)


def _list_wheels(lock: Lock, project: Project, hosts: Sequence[NodeKind], uv: Uv) -> None:
    """This comes after the lock has its id, which must be the same in check mode."""
    for target in {host["platform"] for host in hosts}:
        entry = lock["platforms"][target]
        glibc = entry.setdefault("glibc", _oldest_glibc(hosts, target))
        pins = "".join(dict.fromkeys(_all_pins(entry).splitlines(keepends=True)))
        found = locked_wheels.find(uv, project, pins, locked_wheels.target_options(lock["python"], target, glibc))
        entry["wheels"] = locked_wheels.as_text(found)


def _extend(
    lock: Lock,
    project: Project,
    hosts: Sequence[NodeKind],
    uv: Uv,
    channel: str | None,
    old: Mapping[str, PlatformPins],
    may_change: bool = False,
) -> None:
    """Add what these hosts need and the lock lacks. Only with `may_change` do the versions that it has give way."""
    for target in sorted({host["platform"] for host in hosts}, key=lambda name: name != this_platform()):
        group = [host for host in hosts if host["platform"] == target]
        glibc = _oldest_glibc(hosts, target)
        entry = lock["platforms"].setdefault(target, {})
        entries = [*lock["platforms"].values(), old.get(target, {})]
        pools = sorted({tuple(host["packages"]) for host in group if "packages" in host})
        is_pinned = all(pins_of(entry, added) is not None for added in ((), *pools))
        supplied: list[Path] = []
        if "conda" in lock["inputs"] and not is_pinned:
            earlier: list[str] = next((e["conda"] for e in (entry, *entries) if "conda" in e), [])
            lock["python"], solved, supplied = conda_lock.solve(Conda(uv.cache, channel), lock, target, glibc, earlier)
            entry.setdefault("conda", solved)
        if "conda" not in entry and any(needs_conda(lock, host["python"]) for host in group):
            lock["python"], entry["conda"] = Conda(uv.cache, channel).solve(lock["python"], target, glibc)
        if is_pinned:
            continue
        with trees.temporary() as folder:
            resolver = Resolver(uv, lock, project, target, glibc, supplied, Path(folder))
            if "pip" not in entry:
                entry.update(_pin_together(resolver, pools, next((_all_pins(e) for e in entries if "pip" in e), "")))
            elif _add_pools(resolver, entry, pools, may_change):
                lock["id"] = versions.fingerprint(lock)
    lock.setdefault("id", versions.fingerprint(lock))


def needs_conda(lock: Lock, host_python: str) -> bool:
    return bool(lock["source"] == "conda" or lock["python"] != host_python)


def covers(lock: Lock, host: NodeKind) -> bool:
    entry = lock.get("platforms", {}).get(host["platform"], {})
    return pins_of(entry, host.get("packages", ())) is not None and (
        "conda" in entry or not needs_conda(lock, host["python"])
    )


def resolve(
    settings: Settings,
    hosts: Sequence[NodeKind],
    changes: Changes,
    index_url: str | None = None,
    conda_channel: str | None = None,
) -> Lock:
    """The lock for these settings, covering these hosts (each a `platform`, `python` and `glibc`)."""
    if any(host["platform"] == "Darwin-x86_64" for host in hosts):
        raise HostError(
            f"Ray {versions.OLDEST_RAY} and newer, which have tokens, are not built for Intel Macs, so this machine "
            "cannot be a node. It can control a cluster elsewhere: name that with -i. On Apple silicon, use a Python "
            "for arm64."
        )
    layout = Layout(settings)
    with changes.lock(layout.software, layout.mode), trees.temporary() as scratch:
        current = layout.read("env.json").get("lock", {})
        lock = stored(layout, settings) or _new_lock(settings, hosts, current)
        if changes.check and settings["wheel_dir"] and not wheel_folder(layout, settings).exists():
            # Check mode has not copied the controller's folder, so there is nothing to resolve from.
            changes.note("resolve the packages from ray_wheel_dir")
            pools = {versions.fingerprint(host["packages"]): "" for host in hosts if "packages" in host}
            empty: PlatformPins = {"pip": "", "pools": pools, "conda": []}
            return {**lock, "id": "", "platforms": {host["platform"]: empty for host in hosts}}
        if "conda" in lock["inputs"] and not lock["platforms"] and not changes.check:
            gpu.require_cuda(settings)
        if not all(covers(lock, host) for host in hosts):
            uv = Uv(Path(scratch) if changes.check else layout.cache, sources(layout, settings, index_url))
            may_change = settings["force"] or not layout.node() or current.get("id") != lock.get("id")
            _extend(lock, projects.of(settings), hosts, uv, conda_channel, current.get("platforms", {}), may_change)
            if not changes.check:
                _list_wheels(lock, projects.of(settings), hosts, uv)
            changes.write(layout.config / file_name(settings), to_json(lock), show=False)
    return lock


def extend(settings: EnvSettings, lock: Lock, host: HostKind, index_url: str | None, channel: str | None) -> Lock:
    """The head's lock, for a worker whose image the head has not seen: the same Python and the same pins."""
    if not covers(lock, kind := kind_of(host, added_by(settings))):
        layout = Layout(settings)
        _extend(
            lock, projects.of(settings), [kind], Uv(layout.cache, sources(layout, settings, index_url)), channel, {}
        )
    return lock
