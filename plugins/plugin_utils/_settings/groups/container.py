"""Ray in the user's image."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping
from typing import Any

from ....module_utils._core import values
from ....module_utils._core.schema import Choice, Rule, Verbatim
from ....module_utils._core.values import InputError, refuse
from ..definition import ON_MACHINES, Group, Scope, Setting

_PART = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_IMAGE = rf"([A-Za-z0-9.-]+(:[0-9]+)?/)?{_PART}(/{_PART})*(:\w[\w.-]{{0,127}})?(@sha256:[0-9a-f]{{64}})?"
OWN_OPTIONS = {
    **dict.fromkeys(("--name", "--rm", "--detach", "-d", "--restart", "--tty", "-t", "-it"), "the unit does that"),
    **dict.fromkeys(("--network", "--net", "--publish", "-p"), "the container has the host's network"),
    **dict.fromkeys(("--user", "-u"), "set ray_user"),
    "--entrypoint": "set ray_container_python",
    "--pull": "set ray_container_pull",
}


def options(setting: str, value: Any) -> list[str]:
    """Words, split as a shell would split each entry, with nothing expanded."""
    words = []
    for entry in values.texts(setting, value):
        try:
            words += shlex.split(entry)
        except ValueError:
            raise refuse(setting, entry, "Close its quotes") from None
    if words and not words[0].startswith("-"):
        raise refuse(setting, words[0], "Give options of `podman run` or `docker run`, such as --cap-add=SYS_PTRACE")
    for word in words:
        if reason := OWN_OPTIONS.get(word.partition("=")[0]):
            raise refuse(setting, word, f"Drop it: {reason}")
    return words


def mounts(setting: str, value: Any) -> list[str]:
    found = []
    for entry in values.texts(setting, value):
        parts = re.fullmatch(r"(/[^:]*)(?::(/[^:]*))?(?::(ro|rw))?", entry)
        if not parts:
            raise refuse(setting, entry, "Give full paths, as /data, /data:ro or /on/host:/in/container:ro")
        found.append(f"{parts[1]}:{parts[2] or parts[1]}:{parts[3] or 'rw'}")
    return found


def login(setting: str, value: Any) -> Any:
    for entry in value if isinstance(value, list) else [value]:
        whole = isinstance(entry, Mapping) and set(entry) - {"registry"} == {"username", "password"}
        if not whole or not all(item and isinstance(item, str) for item in entry.values()):
            raise InputError(
                f"{setting} is no login. Give a map of username, password and perhaps registry, each in quotes."
            )
    return value


SETTINGS = (
    Setting(
        "ray_container_image",
        Verbatim(_IMAGE, "Give an image in lower case, such as rayproject/ray:2.61.0-py312"),
        "Run Ray in this image. Pools may have different ones.",
        targets=(*ON_MACHINES, "kubernetes"),
    ),
    Setting(
        "ray_container_engine",
        Choice(("podman", "docker")),
        "`podman` or `docker`. By default the one that the host has, else Podman is installed.",
    ),
    Setting(
        "ray_container_pull",
        Choice(("missing", "always", "never")),
        "`missing` keeps the digest that a tag first had, `always` follows the tag at each run, "
        "and `never` uses the hosts' own images.",
        "missing",
        scope=Scope.NONE,
        targets=(*ON_MACHINES, "kubernetes"),
    ),
    Setting(
        "ray_container_mounts",
        Rule(mounts, "list"),
        "The host's paths to show, each as `PATH[:PATH_INSIDE][:ro]`.",
        [],
        scope=Scope.NONE,
    ),
    Setting(
        "ray_container_options",
        Rule(options, "list"),
        "More options for `podman run` or `docker run`.",
        [],
        scope=Scope.NONE,
    ),
    Setting(
        "ray_container_python",
        Verbatim(r"[\w./+-]+", "Give a path without spaces, such as /opt/venv/bin/python"),
        "The image's interpreter. By default `python3` or `python` in its `PATH`.",
    ),
    Setting(
        "ray_container_login",
        Rule(login, "raw"),
        "A `username` and `password` for the image's registry, or a list of them, each with its `registry`.",
        scope=Scope.SECRET,
        instead={"kubernetes": "Name a Secret in pod.imagePullSecrets"},
    ),
)

GROUP = Group(
    "Containers",
    12,
    SETTINGS,
    "ray_env",
    targets=ON_MACHINES,
    scope=Scope.IMAGE,
    instead={"kubernetes": "Use the keys container and pod"},
    record="EnvSettings",
)
