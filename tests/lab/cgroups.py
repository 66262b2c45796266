"""Start a program inside a cgroup, and remove a cgroup tree once it is empty."""

import os
import time
from pathlib import Path

from . import LabError


def entering(cgroup, *argv):
    """A command line that moves itself into the cgroup before it executes `argv`."""
    return ["sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', str(cgroup), *map(str, argv)]


def remove(cgroup, timeout=30):
    """Wait for its processes to be gone, then delete it. This never ends a process."""
    if not cgroup.exists():
        return
    deadline = time.monotonic() + timeout
    while "populated 1" in (cgroup / "cgroup.events").read_text():
        if time.monotonic() > deadline:
            raise LabError(f"{cgroup} still has processes after {timeout} s")
        time.sleep(0.02)
    for folder, _, _ in os.walk(cgroup, topdown=False):
        Path(folder).rmdir()
