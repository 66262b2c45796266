"""Baked images."""

from __future__ import annotations

from functools import partial

from ....module_utils._core import values
from ..definition import ON_MACHINES, Group, Setting

SETTINGS = (
    Setting(
        "ray_image_roles",
        values.texts,
        "Roles of your own to apply to an image, by name or path. They run as root, after Ray is installed.",
        [],
        "list",
        per_run=True,
        targets=ON_MACHINES,
    ),
    Setting(
        "ray_image_use",
        partial(values.choice, choices=("auto", "required", "never")),
        "Whether new VMs boot from a baked image: `auto` if one matches, `required` or `never`. "
        "By default `required` with `ray_image_roles`, and otherwise `auto`.",
        per_run=True,
    ),
    Setting(
        "ray_image_store",
        values.text,
        "Where images are kept: `GROUP/GALLERY` on Azure, a project on GCP.",
        per_run=True,
    ),
    Setting(
        "ray_image_builder_size",
        values.text,
        "The size of the VM that an image is made on. By default that of the head or pool that it is for.",
        per_run=True,
        commands=("bake",),
    ),
    Setting(
        "ray_image_rebuild",
        values.flag,
        "Bake new versions of images that exist, with today's base image and packages.",
        False,
        "bool",
        per_run=True,
        commands=("bake",),
    ),
)

GROUP = Group(
    "`ray_image`",
    65,
    SETTINGS,
    "ray_image",
    {
        "main": "Install all that a node needs, then remove the host's secrets and identity for a capture",
        "seal": "Only remove the host's secrets and identity",
    },
    targets=("cloud",),
    record="ImageSettings",
)
