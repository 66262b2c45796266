"""A node whose launcher runs in the user's image."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from .._core.settings import CodeSettings, JupyterSettings, Settings
from .._core.versions import fingerprint
from .._env import layers
from .._env.engine import Engine
from .._env.env import base_python
from .._env.index import wheel_folder
from .._launcher import inside, outside
from .._sharing import limits
from .._storage import disks
from .._system import code_paths
from .._system.changes import Changes, to_json
from .._system.layout import SIGNATURE, Layout
from .._system.programs import source
from .._system.system import HostError, run, which
from . import object_folders

Data = Mapping[str, Any]
_FILE = "container.json"
_FINDS_RAY = "import importlib.util, sys; importlib.util.find_spec('ray') or sys.exit('Ray cannot be read')"


def _notebooks(settings: JupyterSettings) -> str | None:
    return settings["jupyter_dir"] if settings["jupyter"] and settings["role"] == "head" else None


def describe(layout: Layout, settings: Settings, python: str, user: str | None) -> dict[str, Any]:
    """The content of container.json. It is empty for a node without an image."""
    if not settings["container_image"]:
        return {}
    image = layout.read("env.json").get("image") or {"engine": "", "name": "", "groups": [], "rm_waits": False}
    folders = (settings["storage_path"], _notebooks(settings))
    shared = [*code_paths.destinations(settings), *(path for path in folders if path and path.startswith("/"))]
    # Files in these folders get no mount of their own, which would keep showing a file after it was replaced.
    mounted_folders = tuple(
        f"{path}/" for path in (layout.data, code_paths.home(settings)) if not python.startswith(f"{path}/")
    )
    wheels = wheel_folder(layout, settings) if settings["wheel_dir"] else layout.wheels
    storage = [*[str(layout.shared.parent)] * settings["shared_storage"], *sorted(settings["bucket_mounts"])]
    storage += [str(disks.FOLDER / layout.name)] * disks.are_used(layout, settings)
    return {
        **({"storage": storage} if storage else {}),
        **{key: image[key] for key in ("engine", "groups", "rm_waits")},
        "name": f"rayfleet-{layout.name}",
        "image": layers.chain(layout, settings, image["name"])[-1],
        "python": python,
        "user": user,
        "data": str(layout.data),
        "notices": str(layout.notice.parent),
        "readable": [str(layout.config), str(layout.software), str(layout.notice.parent)],
        "wheels": [str(wheels)] if wheels != layout.wheels else [],
        **({"objects": objects} if (objects := object_folders.to_mount(settings)) else {}),
        "writable": [str(layout.data), *(path for path in shared if not path.startswith(mounted_folders))],
        "mounts": settings["container_mounts"],
        "options": [*limits.container_options(settings, image["engine"]), *settings["container_options"]],
        "gpus": settings["num_gpus"] != 0,
    }


def digest(spec: Data) -> str:
    """The node restarts when this changes. It leaves out two mounts whose settings are compared elsewhere."""
    return fingerprint({key: value for key, value in spec.items() if key not in ("wheels", "objects")})


def control_command(layout: Layout) -> str:
    """The program on the host that runs, enters and clears the container."""
    return shlex.join([base_python(), "-IBS", str(layout.launcher / "node/outside.py"), str(layout.config)])


def _trial_run(spec: Data, words: Sequence[Any], failure: str) -> None:
    outside.describe_gpus(spec)
    Engine(spec["engine"]).call("run", "--rm", *outside.arguments(spec), *words, failure=failure)


def check(layout: Layout, settings: Settings, spec: Data, arguments: Sequence[str]) -> None:
    """Start such a container once, before a node depends on it."""
    if not spec["engine"]:
        raise HostError("This host has no image for Ray. Apply the role ray_env first.")
    if problem := outside.missing_mount(spec["mounts"]):
        raise HostError(problem)
    if (notebooks := _notebooks(settings)) and notebooks in spec["writable"] and not os.path.isdir(notebooks):
        # If the container made the folder, it would be lost at the next start, with the notebooks in it.
        failure = f"ray_jupyter_dir is {settings['jupyter_dir']!r}. Choose a folder that Ray's account can write to"
        run(["mkdir", "-p", settings["jupyter_dir"]], failure, user=spec["user"])
    if layout.read(_FILE) != {"format": 1, **spec}:
        failure = (
            f"The account {spec['user']} cannot run Ray in {settings['container_image']}. Check ray_container_options, "
            "and that any user may read the image's Python; or set ray_user to root"
        )
        _trial_run(spec, ["-sBc", _FINDS_RAY], failure)
    if settings["start_params"] and layout.node().get("arguments") != arguments:
        failure = f"ray_start_params is {settings['start_params']!r}, and `ray start` refuses it"
        _trial_run(spec, [layout.launcher / "node/ray_start.py", "--check", *arguments], failure)


def install(layout: Layout, settings: CodeSettings, spec: Data, changes: Changes) -> None:
    if not spec:
        # An earlier container may still run. Its record stays, so that `down` finds its layers.
        changes.remove(layout.software / "exec")
        return
    for module in (inside, outside):
        changes.write(layout.launcher / "node" / f"{module.__name__.rpartition('.')[2]}.py", source(module), show=False)
    changes.write(
        layout.software / "exec", f'#!/bin/sh\n{SIGNATURE}\nexec {control_command(layout)} exec "$@"\n', 0o755
    )
    running = layout.read(_FILE).get("image", "")
    # An option may hold a secret.
    if changes.write(layout.config / _FILE, to_json(spec), 0o600, show=False) and not changes.check:
        needed = layers.chain(layout, settings, layout.read("env.json")["image"]["name"])
        layers.remove_unused(Engine(spec["engine"]), layout, changes, keep=[running, *needed])


def prefix(layout: Layout, *names: str) -> list[str]:
    """The prefix with which root runs a command in the node's container, passing on the named variables.

    It is empty on a node that has no container.
    """
    if not (layout.software / "exec").exists():
        return []
    return [str(layout.software / "exec"), *(word for name in names for word in ("-e", name))]


def remove(layout: Layout, changes: Changes) -> None:
    """An engine refuses to remove an image in use, so at `down` this must follow the node's stop."""
    engine = layout.read("env.json").get("image", {}).get("engine") or layout.read(_FILE).get("engine")
    if engine and which(engine):
        layers.remove_unused(Engine(engine), layout, changes)
    changes.remove(layout.config / _FILE)
    changes.remove(layout.software / "exec")
