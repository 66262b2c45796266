"""The `docker` section of a `ray up` file."""

from __future__ import annotations

import shlex
from typing import Any

from ...module_utils._core import ray_images, values
from ...module_utils._core.values import InputError
from .._settings.groups.container import OWN_OPTIONS
from . import shell
from .draft import checked
from .report import Item

# The options that rayfleet sets itself and that take no value.
_SWITCHES = ("--rm", "--detach", "-d", "--tty", "-t", "-it")


def _by_option(items: list[Item]) -> list[tuple[Item, list[str]]]:
    """Each entry's words. Ray joins the entries, so an option's value may stand in the next one."""
    found: list[tuple[Item, list[str]]] = []
    for item in items:
        words = shell.words_of(item.path, item.text())
        if found and words and not words[0].startswith("-"):
            found[-1][1].extend(words)
            item.changed(f"It is read with {found[-1][0].path}")
        else:
            found.append((item, words))
    return found


def _options(item: Item, words: list[str]) -> list[str]:
    kept: list[str] = []
    rest = iter(words)
    for word in rest:
        flag = word.partition("=")[0]
        try:
            if word.startswith("-"):
                checked("ray_container_options", item.path, flag.replace("'", "").replace('"', ""))
            kept.append(word)
        except InputError:
            item.dropped(f"rayfleet sets {flag} itself", warn=flag in ("--user", "-u", "--entrypoint"))
            if word in OWN_OPTIONS and word not in _SWITCHES:
                next(rest, None)
    if any("$" in word or "`" in word for word in kept):
        item.dropped("No shell expands ray_container_options. Write the value out there", warn=True)
    elif kept:
        item.kept("ray_container_options")
        return [shlex.join(kept)]
    return []


def _image(item: Item) -> str:
    image: str = item.take(lambda path, value: checked("ray_container_image", path, value), "ray_container_image")
    if problem := ray_images.problem(image):
        item.warn(f"`up` will refuse {image}. {problem}")
    return image


def read(docker: Item, role: str, own: Item | None = None) -> dict[str, Any]:
    """The variables for the head or a worker. `own` is the section in a worker's node type."""
    layers = [docker] if own is None else [own, docker]
    images = [layer[f"{role}_image"] for layer in layers] + [docker["image"]]
    image = next(filter(None, images), None)
    if image is None:
        return {}
    for other in filter(None, images[images.index(image) + 1 :]):
        other.changed("It applies only to nodes with no image of their own")
    found: dict[str, Any] = {"ray_container_image": _image(image)}
    listed = next(filter(None, (layer[f"{role}_run_options"] for layer in layers)), docker[f"{role}_run_options"])
    entries = _by_option([*docker["run_options"].each(), *listed.each()])
    if options := [option for item, words in entries for option in _options(item, words)]:
        found["ray_container_options"] = options
    pull = next(filter(None, (layer["pull_before_run"] for layer in layers)), docker["pull_before_run"]).otherwise(
        "true"
    )
    found["ray_container_pull"] = "always" if pull.parse(values.flag) else "missing"
    pull.kept(f"ray_container_pull: {found['ray_container_pull']}")
    if docker["use_podman"]:
        found["ray_container_engine"] = "podman" if docker["use_podman"].parse(values.flag) else "docker"
        docker["use_podman"].kept(f"ray_container_engine: {found['ray_container_engine']}")
    docker["container_name"].dropped("The container is named after the cluster")
    docker["disable_shm_size_detection"].dropped("The container shares the host's /dev/shm")
    docker["disable_automatic_runtime_detection"].dropped("A container gets the GPUs that its host has")
    return found
