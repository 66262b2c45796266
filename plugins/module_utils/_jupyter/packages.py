"""JupyterLab's packages, for the node's Python but in a folder of their own."""

from __future__ import annotations

import platform
from pathlib import Path

from .._core.settings import Settings
from .._core.versions import fingerprint
from .._env.env import DONE, base_python, building, require_space
from .._env.index import sources
from .._env.uv import Uv
from .._system.changes import Changes
from .._system.layout import Layout

_WANTED = ("jupyterlab>=4,<5", "ipykernel")
_NEEDED_BYTES = 400 * 2**20


def install(layout: Layout, settings: Settings, python: str, index_url: str | None, changes: Changes) -> Path:
    """`python` is a version such as 3.12. The folder in use stays whole if this fails."""
    wanted = [*_WANTED, *settings["jupyter_packages"]]
    folder = layout.software / "jupyter" / f"packages-{fingerprint([python, wanted])}"
    if (folder / DONE).exists():
        return folder
    require_space(folder, _NEEDED_BYTES, "JupyterLab")
    if changes.note(f"install {', '.join(wanted)} for Python {python} in {folder}"):
        # Root does not run the node's Python, which a user may be able to edit. So it cannot build for it either.
        other = not platform.python_version().startswith(f"{python}.")
        options = ["--python", base_python(), "--python-version", python, *["--only-binary=:all:"] * other]
        with building(layout, folder, changes):
            Uv(layout.cache, sources(layout, settings, index_url)).run(
                ["pip", "install", *options, "--target", folder, "--requirements", "-"],
                f"Cannot install JupyterLab, with ray_jupyter_packages {settings['jupyter_packages']}",
                stdin="\n".join(wanted),
            )
            # uv leaves its lock writable by all.
            (folder / ".lock").unlink(missing_ok=True)
    return folder


def remove_others(current: Path, changes: Changes) -> None:
    for folder in current.parent.glob("packages-*"):
        if folder != current:
            changes.remove(folder)
