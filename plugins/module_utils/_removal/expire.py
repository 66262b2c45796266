"""The program that a host runs when ray_max_hours is over."""

from __future__ import annotations

import sys
import time
from typing import cast

from .._core.settings import ClusterSettings
from .._launcher.config import read_json
from .._node import service
from .._system.changes import Changes
from .._system.layout import Layout
from .cluster import remove_from_host


def main() -> None:
    # The file holds only what decides the folders. Without `shared`, removal skips the check of the owner.
    settings, changes = cast(ClusterSettings, read_json(sys.argv[1])), Changes()
    layout = Layout(settings)
    with changes.lock(layout.software, layout.mode, if_full=True):
        # A run may have moved the end while this waited for it.
        if read_json(sys.argv[1]).get("ends", float("inf")) > time.time():
            return
        print(f"ray_max_hours is over: removing the cluster {layout.name}", flush=True)
        service.drain(settings, changes)
        remove_from_host(settings, changes, expired=True)
