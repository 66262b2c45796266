"""The token that the head keeps for the cluster."""

from __future__ import annotations

from .._core.settings import LayoutSettings
from .._system.changes import Changes
from .._system.layout import Layout


def read_or_store(settings: LayoutSettings, token: str, changes: Changes) -> dict[str, str]:
    """The first token stays, so that two runs at once, or one after a killed one, give every node the same token."""
    layout = Layout(settings)
    if not layout.token.exists():
        with changes.lock(layout.software, layout.mode):
            if not layout.token.exists():
                changes.write(layout.token, token, 0o600, show=False)
    return {"token": layout.read_token() or token}
