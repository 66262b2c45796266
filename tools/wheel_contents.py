"""Hatchling's hooks: they put the collection in the wheel, and take its dependencies from the requirements files."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface

# A clone's local cluster runs on its Ray. The command leaves that out, so that it fits beside any Ray of the user's.
_RAY = re.compile(r"ray(?![\w-])")
_FOLDERS = ("docs", "inventories", "meta", "playbooks", "plugins", "roles", "schemas")


def _requirements(path: Path) -> list[str]:
    found = []
    for line in map(str.strip, path.read_text("utf-8").splitlines()):
        if line.startswith("-r "):
            found += _requirements(path.with_name(line.removeprefix("-r ")))
        elif line and not line.startswith("#"):
            found.append(line)
    return found


class Requirements(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        root = Path(self.root)
        needed = [line for line in _requirements(root / "requirements.txt") if not _RAY.match(line)]
        files = {path.stem.removeprefix("requirements-"): path for path in sorted(root.glob("requirements-*.txt"))}
        metadata["dependencies"] = [*needed, "argcomplete>=3"]
        metadata["optional-dependencies"] = {name: _requirements(path) for name, path in files.items() if name != "dev"}


class Collection(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        paths = [path for path in root.glob("requirements*.txt") if path.name != "requirements-dev.txt"]
        if self.target_name == "sdist":
            build_data["force_include"].update({str(path): path.name for path in paths})
        # An editable install finds the collection through the clone's link.
        elif version != "editable":
            paths += [root / "galaxy.yml", *(path for name in _FOLDERS for path in (root / name).rglob("*"))]
            for path in paths:
                inside = path.relative_to(root)
                if path.is_file() and not any(part.startswith((".", "__pycache__")) for part in inside.parts):
                    build_data["force_include"][str(path)] = f"ansible_collections/rayfleet/cluster/{inside}"
