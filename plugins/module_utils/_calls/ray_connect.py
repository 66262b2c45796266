"""What the module ray_connect does on a host."""

from __future__ import annotations

from .._core.settings import Settings
from .._diagnostics import access
from .._ray.dashboard import Dashboard
from .._system.changes import Changes
from .._system.layout import Layout
from .._system.system import HostError
from .dispatch import Data


def run(changes: Changes, settings: Settings, login_uid: int | None) -> Data:
    layout = Layout(settings)
    dashboard, problem = Dashboard(layout), ""
    try:
        dashboard.request("GET", "/api/version")
    except HostError as error:
        # A head whose Ray is down is one that its owner wants a shell on.
        problem = str(error)
    return {**access.head(layout, login_uid, changes), "problem": problem}
