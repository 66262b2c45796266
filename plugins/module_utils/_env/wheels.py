"""The host's copy of a wheel folder that lies on the controller."""

from __future__ import annotations

import zipfile

from .._core.settings import LayoutSettings
from .._launcher import trees
from .._system.changes import Changes
from .._system.layout import Layout


def unpack(settings: LayoutSettings, archive: str, changes: Changes) -> None:
    layout = Layout(settings)
    folder = layout.wheels
    with changes.lock(layout.software, layout.mode), zipfile.ZipFile(archive) as wheels:
        wanted = {entry.filename: entry.file_size for entry in wheels.infolist()}
        present = {str(path.relative_to(folder)): path.stat().st_size for path in folder.rglob("*") if path.is_file()}
        if wanted != present and changes.note(f"copy {len(wanted)} files to {folder}"):
            trees.remove(folder)
            wheels.extractall(folder)
