"""Which Ray an environment has, and whether a setup command has put an older one in its place."""

from __future__ import annotations

from pathlib import Path

from .._core.versions import OLDEST_RAY, numbers
from .._system.system import run, without_credentials

# Prints the version, or nothing, without the second that importing Ray takes.
FIND = """
import glob, importlib.util, os
spec = importlib.util.find_spec("ray")
for path in glob.glob(glob.escape(os.path.dirname(spec.origin)) + "-*.dist-info") if spec and spec.origin else ():
    print(os.path.basename(path)[4:-10])
"""


def of(python: str) -> str:
    """Ray's version, or nothing. The interpreter runs as its owner, since root must not run what a user can edit."""
    if not Path(python).exists():
        return ""
    return oldest(run([python, "-IBc", FIND], user=Path(python).parent.stat().st_uid).stdout)


def oldest(listed: str) -> str:
    return min(listed.split(), key=numbers, default="")


def has_no_tokens(folder: Path) -> bool:
    """Whether the environment in this folder has a Ray from before tokens."""
    found = (path.stem.removeprefix("ray-") for path in folder.glob("lib/python*/site-packages/ray-*.dist-info"))
    return any(numbers(version) < numbers(OLDEST_RAY) for version in found)


def downgrade(command: str, before: str, after: str) -> str:
    """What is wrong, if the command has installed an older Ray."""
    if not after or after == before or numbers(after) >= numbers(before or OLDEST_RAY):
        return ""
    replaced = f"replaced Ray {before} with {after}" if before else f"installed Ray {after}"
    danger = ", which has no tokens and would take tasks from anybody" * (numbers(after) < numbers(OLDEST_RAY))
    return (
        f"The setup command `{without_credentials(command)}` {replaced}{danger}. "
        f"Take Ray out of what it installs, and choose a release from {OLDEST_RAY} on with ray_version."
    )
