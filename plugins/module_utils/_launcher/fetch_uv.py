"""Gets uv at a job's first use of it, so that no start waits for that. The environment's Python runs this."""

from __future__ import annotations

import contextlib
import fcntl
import os
import shutil
import subprocess
import sys

from . import trees


def _install(target: str, version: str) -> None:
    """Install uv with a temporary pip, since the environment may have none. It uses the cluster's package source."""
    with trees.temporary() as folder:
        env = os.path.join(folder, "env")
        make = ["-m", "virtualenv", "--quiet", "--no-periodic-update", f"--app-data={folder}/data", env]
        pip = [f"{env}/bin/python", "-I", "-m", "pip", "install", "--quiet", "--no-cache-dir", "--no-input"]
        pip += ["--disable-pip-version-check", "--only-binary=:all:"]
        if subprocess.call([sys.executable, "-I", *make], stdout=2) or (
            subprocess.run([*pip, f"uv=={version}"], capture_output=True).returncode
            and subprocess.call([*pip, "uv"], stdout=2)
        ):
            sys.exit("Cannot install uv from the cluster's package source. Add it to the index or to ray_wheel_dir.")
        shutil.copy(f"{env}/bin/uv", target + ".new")
    os.replace(target + ".new", target)


def main() -> None:
    """The arguments are the folder for it, the tested version, and the paths at which the host may have one."""
    folder, version, *paths = sys.argv[1:]
    target = os.path.join(folder, "uv")
    os.makedirs(folder, exist_ok=True)
    with open(os.path.join(folder, "lock"), "w", encoding="utf-8") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if os.path.exists(target):
            return
        # There may be a link to a uv that has since been removed.
        with contextlib.suppress(FileNotFoundError):
            os.unlink(target)
        if present := [path for path in paths if os.access(path, os.X_OK)]:
            os.symlink(present[0], target)
        else:
            _install(target, version)
