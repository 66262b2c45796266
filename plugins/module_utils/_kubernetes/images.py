"""The Ray and the Python of a cluster's images, on which all pods must agree."""

from __future__ import annotations

import re
from collections.abc import Mapping

from .._cloud.spec import path_of
from .._core import ray_images, versions
from .._core.settings import SettingsWithSecrets
from .._core.values import InputError
from .spec import KubernetesCluster

_RAY = re.compile(r"\brayproject/ray[\w-]*:([0-9]+\.[0-9]+\.[0-9]+)")
_PYTHON = re.compile(r"\brayproject/ray[\w-]*:[^@]*-py3([0-9]+)")


class Images:
    """`settings` has each group's variables, and those of the whole cluster under ""."""

    def __init__(self, cluster: KubernetesCluster, settings: Mapping[str, SettingsWithSecrets]) -> None:
        self._settings = settings
        # By group: the setting that names its image, and the image.
        self._given: dict[str, tuple[str, str]] = {}
        for name, group in cluster.groups.items():
            named = {
                f"{path_of(name)}.container.image": group.container.get("image"),
                f"{path_of(name)}.image": group.image,
                "ray_container_image": settings[name]["container_image"],
            }
            if setting := next(filter(named.get, named), None):
                self._given[name] = setting, str(named[setting])

    def ray(self, running: str | None) -> str:
        """The version of Ray, which the tag of an official image tells."""
        shared = self._settings[""]
        stated = {"ray_version": shared["version"]} if shared["version"] else {}
        for name, (_, image) in self._given.items():
            if tag := _RAY.search(image):
                stated[f"the image of {path_of(name)}"] = tag[1]
        _require_one("Ray", stated)
        version = str(next(iter(stated.values()), running or versions.RAY))
        # An old Ray can run without a token, but only if KubeRay is told its version, which decides the probes.
        if shared["auth_mode"] == "token" or not versions.too_old(version):
            for setting, image in self._given.values():
                ray_images.require_tokens(setting, image)
        return version

    def default_python(self, ray: str, running: Mapping[str, str]) -> str | None:
        """For the groups that name no image. None stands for the tag that names no Python.

        `running` has each group's present image. Its Python stays for as long as its Ray does.
        """
        ours = rf"rayproject/ray:{re.escape(ray)}(-py[0-9]+)?(-gpu)?"
        others = [image for name, image in running.items() if name not in self._given and re.fullmatch(ours, image)]
        others = others or [image for _, image in self._given.values()]
        return next(filter(None, map(_python_of, others)), None) if others else versions.DEFAULT_PYTHON


def python_for(settings: SettingsWithSecrets, default: str | None) -> str | None:
    """None leaves the choice to the project's own range, if it has one, and else to the image's tag."""
    allowed = (settings["requirements_file"] or {}).get("pythons")
    return settings["python_version"] or (default if not allowed or default in allowed else None)


def _python_of(image: str) -> str | None:
    return f"3.{tag[1]}" if (tag := _PYTHON.search(image)) else None


def _require_one(what: str, stated: Mapping[str, str], fix: str = "Use one") -> None:
    if len(set(stated.values())) > 1:
        listed = ", ".join(f"{version} in {where}" for where, version in stated.items())
        raise InputError(f"The cluster has several versions of {what}: {listed}. {fix}.")


def require_one_python(images: Mapping[str, str]) -> None:
    """`images` is by group. A worker with another Python than the head's cannot join."""
    stated = {f"the image of {path_of(name)}": found for name, image in images.items() if (found := _python_of(image))}
    _require_one("Python", stated, "Use one: ray_python_version sets it for the groups that name no image")
