"""Pins each container image once, on the head, and installs exactly that image on each host."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from .._core import versions
from .._core.settings import EnvSettings
from .._system.changes import Changes, to_json
from .._system.layout import Layout
from .._system.records import Lock
from .._system.system import HostError, tail
from . import engine as engines
from . import existing_env, layers, lock
from .engine import Engine
from .index import sources
from .uv import Uv

Data = Mapping[str, Any]


def _inspect(engine: Engine, image: str, image_id: str, interpreter: str | None, packages: Any) -> dict[str, Any]:
    errors = []
    for python in [interpreter] if interpreter else ["python3", "python"]:
        done = engine.python(image_id, python, existing_env.INSPECT, packages, "--rm")
        if not done.returncode:
            return existing_env.parse_inspection(done.stdout)
        errors.append(tail(done.stderr, 10))
    raise HostError(
        f"{engine.name} cannot run Python in the image {image}:\n{errors[0]}\n"
        f"The image needs Python {versions.PYTHONS[0]} or newer, in its PATH or named in ray_container_python."
    )


def require_versions(image: str, found: Data, settings: EnvSettings, cluster: Data | None) -> None:
    has = f"The image {image} has Python {found['python']}" + (f" and Ray {found['ray']}" if found["ray"] else "")
    for name, own, least in (("Python", "python", versions.PYTHONS[0]), ("Ray", "ray", versions.OLDEST_RAY)):
        if found[own] and versions.too_old(found[own], least):
            raise HostError(f"{has}. Set ray_container_image to one with {name} {least} or newer.")
    if settings["version"] and found["ray"] not in (None, settings["version"]):
        raise HostError(f"{has}, and ray_version is {settings['version']!r}. Unset that, or use another image.")
    if not f"{found['python']}.".startswith(f"{settings['python_version'] or found['python']}."):
        raise HostError(f"{has}, and ray_python_version is {settings['python_version']!r}. Unset that.")
    if cluster and (found["python"] != cluster["python"] or found["ray"] not in (None, cluster["ray"])):
        raise HostError(
            f"{has}, and the head's has Python {cluster['python']} and Ray {cluster['ray']}. "
            "Ray needs the same of both on every node. Use images of one release."
        )


def _fetch(engine: Engine, image: str, policy: str) -> dict[str, Any]:
    found = engine.find(image)
    # An image that was built on this host has no registry to pull from.
    pulls = policy != "never" and (not found or (policy == "always" and bool(found["source"])))
    if pulls and not image.startswith("localhost/"):
        engine.pull(image)
        found = engine.find(engines.qualified(image))
    if not found:
        raise HostError(
            f"ray_container_image is {image!r}, which {engine.name} on this host does not have and may not pull. "
            "Load it on every host, or name an image in a registry and unset ray_container_pull."
        )
    return {**found, "pulled": pulls}


def _pin_image(
    engine: Engine, settings: EnvSettings, kind: Data, known: Data, cluster: Data | None, index_url: str | None
) -> Any:
    """The lock's entry for one image. `known` is its previous entry."""
    image, layout = kind["image"], Layout(settings)
    fetched = _fetch(engine, image, settings["container_pull"])
    if known.get("id") == fetched["id"]:
        require_versions(image, known, settings, cluster)
        return known
    found = _inspect(engine, image, fetched["id"], kind["interpreter"], settings["pip_packages"])
    require_versions(image, found, settings, cluster)
    ray, pins = found["ray"] or (cluster or {}).get("ray") or settings["version"] or versions.RAY, ""
    if not found["complete"]:
        wanted = [f"ray[default]=={ray}", *settings["pip_packages"]]
        failure = f"Cannot add {', '.join(wanted)} to the image {image}, which has Python {found['python']}"
        uv = Uv(layout.cache, sources(layout, settings, index_url))
        pins = layers.resolve(engine, uv, fetched["id"], found["executable"], wanted, failure)
    return {**fetched, "python": found["python"], "ray": ray, "pip": pins}


def resolve(settings: EnvSettings, kinds: Sequence[Data], changes: Changes, index_url: str | None, login: Any) -> Lock:
    """The lock, with an entry for each kind's `image`. All entries have the Python and Ray of the one that `leads`."""
    layout, path = Layout(settings), lock.file_name(settings)
    with changes.lock(layout.software, layout.mode):
        before = lock.stored(layout, settings) or {}
        images = dict(before.get("images", {}))
        cluster = {"python": before["python"], "ray": before["ray"]} if before else None
        engine = engines.prepare(layout, settings, login, changes)
        if changes.check:
            if new := [kind["image"] for kind in kinds if kind["image"] not in images]:
                changes.note(f"pin {', '.join(new)}")
                return {"id": "", "source": "container", "images": {}, "platforms": {}, "python": "", "ray": ""}
            return before
        for kind in kinds:
            image, others = kind["image"], None if kind["leads"] else cluster
            if image not in images or kind["follow"]:
                images[image] = _pin_image(engine, settings, kind, images.get(image, {}), others, index_url)
            require_versions(image, images[image], settings, others)
            cluster = others or {key: images[image][key] for key in ("python", "ray")}
        agreeing = {image: entry for image, entry in images.items() if (cluster or {}).items() <= entry.items()}
        found: Lock = {"inputs": lock.inputs_of(settings), "source": "container", "platforms": {}, "images": agreeing}
        if cluster:
            found["python"], found["ray"] = cluster["python"], cluster["ray"]
        found["id"] = versions.fingerprint(found)
        changes.write(layout.config / path, to_json(found), show=False)
    return found


def _local_image(engine: Engine, image: str, entry: Data, policy: str) -> str:
    """The id of the head's image on this host. Another image of that name is accepted only if the head's is local."""
    if engine.find(entry["id"]):
        return str(entry["id"])
    same_name = None if entry["pulled"] and policy != "never" else engine.find(image)
    if entry["source"] and policy != "never":
        try:
            if not engine.find(entry["source"]):
                engine.pull(entry["source"])
            same_name = engine.find(entry["source"])
        except HostError:
            if not same_name:
                raise
    return str((same_name or _fetch(engine, image, "never"))["id"])


def _requested(settings: EnvSettings) -> list[Any]:
    return [settings["container_image"], settings["container_python"]]


def installed(layout: Layout, settings: EnvSettings) -> str | None:
    """The id of the lock whose image is ready here. Pruning the engine's images undoes that."""
    record, engine = layout.read("env.json"), Engine(engines.choose(layout, settings))
    image = record.get("image", {})
    same = image.get("asked") == _requested(settings) and image["engine"] == engine.name
    return record["lock"]["id"] if same and not engine.call("image", "inspect", image["name"]).returncode else None


def install(settings: EnvSettings, pinned: Lock, changes: Changes, index_url: str | None, login: Any) -> str:
    """Make the lock's image this node's, and return the interpreter in it."""
    layout, image = Layout(settings), settings["container_image"] or ""
    with changes.lock(layout.software, layout.mode):
        record = layout.read("env.json")
        if installed(layout, settings) == pinned["id"]:
            return str(record["python"])
        engine = engines.prepare(layout, settings, login, changes)
        if not changes.note(f"fetch the image {image}"):
            return str(record.get("python", "/usr/bin/python3"))
        if image not in pinned["images"]:
            raise HostError(f"The cluster's lock does not have the image {image}. Run site.yml again.")
        entry = pinned["images"][image]
        name = _local_image(engine, image, entry, settings["container_pull"])
        found = _inspect(engine, image, name, settings["container_python"], [])
        require_versions(image, found, settings, pinned)
        if entry["pip"]:
            base, name = name, layers.name(layout, name, entry["pip"])
            if not engine.find(name):
                uv = Uv(layout.cache, sources(layout, settings, index_url))
                layers.add_packages(engine, layout, uv, base, found["executable"], entry["pip"])
        # Ray's account joins the groups of the image's user, whose home may hold its Python. Root's group is left out,
        # since it would open too much of the mounts.
        groups = sorted(set(found["groups"]) - {0}) if found["groups"][0] else []
        ready = {"asked": _requested(settings), "engine": engine.name, "name": name, "groups": groups}
        text = to_json(
            {"python": found["executable"], "lock": pinned, "image": {**ready, "rm_waits": engine.rm_waits()}}
        )
        changes.write(layout.config / "env.json", text, show=False)
    return str(found["executable"])
