"""Resolves a cluster's Python and packages once, for all of its nodes now and later."""

from __future__ import annotations

import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from .._core import versions
from .._core.settings import EnvSettings, Settings
from .._launcher import trees
from .._system import gpu
from .._system.changes import Changes, to_json
from .._system.layout import Layout
from .._system.records import HostKind, Lock, PlatformPins
from .._system.system import HostError
from . import conda_lock
from .conda import Conda, this_platform
from .index import sources, wheel_folder
from .uv import Uv

# The glibc versions that uv has a target for.
_MANYLINUX = (17, 28, *range(31, 41))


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
    return inputs


def file_name(settings: EnvSettings) -> str:
    return f"locks/{versions.fingerprint(inputs_of(settings))}.json"


def stored(layout: Layout, settings: EnvSettings) -> Lock | None:
    """This host's lock for these settings, if it has one."""
    return cast(Lock, layout.read(file_name(settings))) or None


def choose_python(asked: str | None, found: Sequence[str]) -> tuple[str, str]:
    """The version and its source: the hosts' own if they agree and Ray runs on it."""
    usable = [version for version in found if versions.minor(version) in versions.HOST_PYTHONS]
    if asked:
        return asked, "conda"
    if usable and len(set(found)) == 1:
        return found[0], "system"
    return versions.minor(max(usable, key=versions.numbers, default=versions.DEFAULT_PYTHON)), "conda"


def _new_lock(settings: EnvSettings, hosts: Sequence[HostKind], current: Lock) -> Lock:
    """A lock with no packages yet. It keeps the current lock's Ray and Python unless the user has changed those."""
    inputs = inputs_of(settings)
    lock: Lock = {"inputs": inputs, "ray": inputs["ray"] or versions.RAY, "platforms": {}}
    lock["python"], lock["source"] = choose_python(inputs["python"], [host["python"] for host in hosts])
    if current and current["inputs"]["ray"] == inputs["ray"]:
        lock["ray"] = current["ray"]
    if "conda" in inputs:
        lock["source"] = "conda"
    elif current and current["inputs"]["python"] == inputs["python"] and "container" not in current["inputs"]:
        lock["python"], lock["source"] = current["python"], current["source"]
    return lock


def _pin(uv: Uv, lock: Lock, target: str, glibc: str, preferred: str, supplied: Sequence[Path] = ()) -> str:
    """Resolve pip's packages. `supplied` are the folders of conda's, which pip must accept as they are."""
    options = ["--no-header", "--no-annotate", "--python", sys.executable, "--python-version", lock["python"]]
    if target.startswith("Linux"):
        level = max(level for level in _MANYLINUX if level <= max(versions.numbers(glibc)[1], 17))
        options += ["--python-platform", f"{target.partition('-')[2]}-manylinux_2_{level}"]
    wanted = [f"ray[default]=={lock['ray']}", *lock["inputs"]["pip"]]
    with trees.temporary() as folder:
        stubs = conda_lock.as_wheels(supplied, Path(folder))
        if stubs:
            Path(folder, "conda.txt").write_text("".join(f"{n} @ {w.as_uri()}\n" for n, w in stubs.items()))
            options += ["--constraints", f"{folder}/conda.txt"]
        if conda_lock.chooses_ray(lock, stubs):
            wanted[0] = f"ray[default]>={versions.OLDEST_RAY}"
            preferred += f"ray=={lock['ray']}\n"
        pins = Path(folder, "pins.txt")
        pins.write_text(preferred, "utf-8")
        command = ["pip", "compile", "-", "--output-file", pins, *options]
        # pip is added for runtime environments and setup commands, but a wheel folder that lacks it is accepted.
        if uv.run(command, None, stdin="\n".join([*wanted, "pip"])).returncode:
            conda = ", ray_conda_packages, ray_conda_file" if "conda" in lock["inputs"] else ""
            failure = (
                f"Cannot resolve {', '.join(wanted)} for Python {lock['python']} on {target}. "
                f"Check ray_pip_packages{conda}, ray_version and the package index"
            )
            uv.run(command, failure, stdin="\n".join(wanted))
        text = pins.read_text("utf-8")
        if wanted[0].startswith("ray[default]>=") and (ray := re.search(r"(?m)^ray(?:==| @ .*/ray-)([^-\s]+)", text)):
            lock["ray"] = ray[1]
        text = "".join(line for line in text.splitlines(keepends=True) if Path(folder).as_uri() not in line)
    if re.search(r"://[^/\s]+:[^/\s]+@", text):
        raise HostError("A package's URL holds a password, which the lock would store. Put it in ~/.netrc instead.")
    return text


def _extend(
    lock: Lock, hosts: Sequence[HostKind], uv: Uv, channel: str | None, old: Mapping[str, PlatformPins]
) -> None:
    """Add what these hosts need and the lock lacks, and change nothing that it has."""
    for target in sorted({host["platform"] for host in hosts}, key=lambda name: name != this_platform()):
        group = [host for host in hosts if host["platform"] == target]
        glibc = min((host["glibc"] for host in group), key=versions.numbers)
        entry = lock["platforms"].setdefault(target, {})
        entries = [*lock["platforms"].values(), old.get(target, {})]
        supplied: list[Path] = []
        if "conda" in lock["inputs"] and "pip" not in entry:
            earlier: list[str] = next((e["conda"] for e in entries if "conda" in e), [])
            lock["python"], entry["conda"], supplied = conda_lock.solve(
                Conda(uv.cache, channel), lock, target, glibc, earlier
            )
        if "conda" not in entry and any(needs_conda(lock, host["python"]) for host in group):
            lock["python"], entry["conda"] = Conda(uv.cache, channel).solve(lock["python"], target, glibc)
        if "pip" not in entry:
            preferred = next((e["pip"] for e in entries if "pip" in e), "")
            entry["pip"] = _pin(uv, lock, target, glibc, preferred, supplied)
    lock.setdefault("id", versions.fingerprint(lock))


def needs_conda(lock: Lock, host_python: str) -> bool:
    return bool(lock["source"] == "conda" or lock["python"] != host_python)


def covers(lock: Lock, host: HostKind) -> bool:
    entry = lock.get("platforms", {}).get(host["platform"], {})
    return "pip" in entry and ("conda" in entry or not needs_conda(lock, host["python"]))


def resolve(
    settings: Settings,
    hosts: Sequence[HostKind],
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
            return {**lock, "id": "", "platforms": {host["platform"]: {"pip": "", "conda": []} for host in hosts}}
        if "conda" in lock["inputs"] and not lock["platforms"] and not changes.check:
            gpu.require_cuda(settings)
        if not all(covers(lock, host) for host in hosts):
            uv = Uv(Path(scratch) if changes.check else layout.cache, sources(layout, settings, index_url))
            _extend(lock, hosts, uv, conda_channel, current.get("platforms", {}))
            changes.write(layout.config / file_name(settings), to_json(lock), show=False)
    return lock


def extend(settings: EnvSettings, lock: Lock, host: HostKind, index_url: str | None, channel: str | None) -> Lock:
    """The head's lock, for a worker whose image the head has not seen: the same Python and the same pins."""
    if not covers(lock, host):
        layout = Layout(settings)
        _extend(lock, [host], Uv(layout.cache, sources(layout, settings, index_url)), channel, {})
    return lock
