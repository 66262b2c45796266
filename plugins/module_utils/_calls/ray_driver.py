"""What the module ray_driver does on a host."""

from __future__ import annotations

from .._core.settings import Settings
from .._driver import ensure
from .._image import identity
from .._system.changes import Changes
from .dispatch import Data


def run(
    changes: Changes, settings: Settings, controller: str, is_controller: bool = False, is_ours: bool = False
) -> Data:
    return ensure.ensure(settings, changes, is_controller or controller == identity.of_this_machine(), is_ours)
