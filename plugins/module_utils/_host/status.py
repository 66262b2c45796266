"""What the head knows of its cluster."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from . import joins
from .dashboard import Dashboard
from .layout import Layout


def look(settings: Mapping[str, Any]) -> dict[str, Any]:
    layout = Layout(settings)
    return {
        "nodes": Dashboard(layout).nodes(),
        "members": layout.read("members.json").get("members", {}),
        "errors": joins.errors(layout),
    }
