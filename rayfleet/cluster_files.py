"""Finds the folder's cluster file, and writes a new one for `init`."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from . import COLLECTION, PACKAGE, UsageError

if TYPE_CHECKING:
    from .ansible_config import Config
    from .playbooks import Playbook

_SUFFIXES = (".yml", ".yaml", ".ini", ".json", "")
_READ_BYTES = 2**20
# A file is of a kind if it matches all of that kind's patterns. Its keys may be quoted, as in JSON.
_OURS = (
    (rb"""(?m)^["']?plugin["']? *: *["']?rayfleet\.cluster\.""",),
    (rb"(?m)^\[ray_(head|workers)(:children)?\]",),
    (rb"""(?m)^[{ ]*["']?ray_(head|workers)["']? *:""", rb"""(?m)^[^#\n]*\bhosts["']? *:"""),
)
_RAY_UP = ((rb"(?m)^cluster_name *:", rb"(?m)^provider *:"),)


def _start_of(path: Path) -> bytes:
    """Without a byte order mark and the zeros of UTF-16, so that the patterns match however the file was saved."""
    with path.open("rb") as file:
        return file.read(_READ_BYTES).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe")


def find(folder: Path) -> list[Path]:
    """The cluster files and inventories in it. A `ray up` file counts only until it has been converted."""
    paths = (path for path in sorted(folder.iterdir()) if path.suffix.lower() in _SUFFIXES and path.name[0] != ".")
    texts = {path: _start_of(path) for path in paths if path.is_file() and os.access(path, os.R_OK)}

    def matches(path: Path, kinds: tuple[tuple[bytes, ...], ...]) -> bool:
        return any(all(re.search(pattern, texts[path]) for pattern in kind) for kind in kinds)

    ours = [path for path in texts if path.name.endswith((".rayfleet.yml", ".rayfleet.yaml")) or matches(path, _OURS)]
    return ours or [path for path in texts if matches(path, _RAY_UP)]


def require(sources: list[str]) -> None:
    """Ansible would say only that it cannot parse them. One with a comma is a list of hosts."""
    for source in sources:
        if "," not in source and not os.path.exists(os.path.expanduser(os.path.expandvars(source))):
            raise UsageError(f"-i names {source!r}, which does not exist. Give a cluster file or an inventory.")


def default_inventory(playbook: Playbook, config: Config) -> list[str]:
    """What to give Ansible when the user has named nothing. Empty where Ansible's own settings name it."""
    if not playbook.reads_inventory:
        return [str(COLLECTION / "inventories/local")]
    if os.environ.get("ANSIBLE_INVENTORY"):
        return []
    found, configured = find(Path.cwd()), config.paths("inventory", ",")
    names = [path.name for path in found]
    if len(found) > 1:
        raise UsageError(f"This folder has several cluster files: {', '.join(names)}. Choose one with -i.")
    if configured and (not found or any(found[0].is_relative_to(path) for path in configured)):
        return []
    if configured and config.file == Path("ansible.cfg").absolute():
        other = config.content["defaults"]["inventory"]
        raise UsageError(f"This folder has {names[0]}, and its ansible.cfg names {other}. Choose one with -i.")
    if not found:
        raise UsageError(
            "This folder has no cluster file. Name one with -i, or write one with `rayfleet init TARGET`. "
            f"The targets are {', '.join(templates())}."
        )
    return [str(found[0])]


def templates() -> dict[str, Path]:
    """By target: the collection's example, unless templates/ has a file that is better to start with."""
    examples = {path.parent.name: path for path in sorted(COLLECTION.glob("inventories/*/*.yml"))}
    return examples | {path.parent.name: path for path in PACKAGE.glob("templates/*/*.yml")}


def write(target: str, program: str) -> str:
    """Return what to tell the user."""
    template = templates()[target]
    dest = Path(template.name)
    if found := [*find(Path()), *([dest] if os.path.lexists(dest) else [])]:
        raise UsageError(f"This folder already has {found[0]}. Edit that, or run init in another folder.")
    text = re.sub(r"ansible-playbook site\.yml -i inventories/\w+", "rayfleet up", template.read_text("utf-8"))
    try:
        with dest.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise UsageError(f"{dest} cannot be written here: {error.strerror}.") from None
    return f"Wrote {dest}. {'Next' if target == 'local' else 'Edit it, and then'}: {program} up"
