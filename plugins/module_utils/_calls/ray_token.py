"""What the module ray_token does on the head."""

from __future__ import annotations

from .._core.settings import Settings
from .._system.changes import Changes
from .._system.layout import Layout
from .dispatch import Data


def run(changes: Changes, settings: Settings, offered: str) -> Data:
    """The first offer stays, so that two runs at once, or one after a killed one, give every node the same token."""
    layout = Layout(settings)
    if not layout.token.exists():
        with changes.lock(layout.software, layout.mode):
            if not layout.token.exists():
                changes.write(layout.token, offered, 0o600, show=False)
    return {"token": layout.read_token() or offered}
