"""What the module ray_image does on a host."""

from __future__ import annotations

from collections.abc import Mapping

from .._code import place
from .._core.settings import Settings
from .._image import identity, image
from .._system.changes import Changes
from .._system.layout import Layout
from .dispatch import Data


def run(
    changes: Changes,
    stage: str,
    settings: Settings,
    controller: str = "",
    lock: Data | None = None,
    secrets: Mapping[str, str] | None = None,
) -> Data:
    if stage == "lend":
        return {"lock": image.lend(settings)}
    identity.require_a_builder(controller)
    if stage == "check":
        image.adopt(settings, lock, changes)
    else:
        # Mounted files may be secret, and every node gets today's from the head.
        if settings["file_mounts"]:
            image.withdraw_mounts(Layout(settings), changes)
            place.apply(settings, {"repos": [], "mounts": []}, place.FromController(Layout(settings), {}, {}), changes)
        image.seal(settings, secrets or {}, changes)
    return {}
