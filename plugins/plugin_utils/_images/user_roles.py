"""Finds the roles of `ray_image_roles`, and sums up all that decides what they do."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import yaml
from ansible import constants
from ansible.errors import AnsibleError

from ...module_utils._core.values import refuse

_PARTS = r"tasks|handlers|files|templates|vars|defaults|meta|library|module_utils|\w+_plugins"
_NOISE = ("__pycache__", ".galaxy_install_info", ".DS_Store")
_ROLE_TASK = r"(ansible\.(builtin|legacy)\.)?(include|import)_role"
# Ansible's own and ours, which differ between playbooks, controllers and the life of a cluster.
_VOLATILE = r"(ansible|inventory|rayfleet|role|play|playbook)_\w+|_\w+|groups|group_names|hostvars|vars|omit"
_LARGEST_TEXT = 2**20


def _folders(variables: Mapping[str, Any]) -> list[Path]:
    """The inventory's folder comes first, because it is the same for `bake` and `up`."""
    sources = [Path(source) for source in variables.get("ansible_inventory_sources") or []]
    bases = [*(path if path.is_dir() else path.parent for path in sources if path.exists()), Path.cwd()]
    bases.append(Path(variables.get("playbook_dir", ".")))
    listed = constants.config.get_config_value("DEFAULT_ROLES_PATH")
    return [*(folder for base in bases for folder in (base / "roles", base)), *map(Path, listed)]


def _in_collection(name: str) -> list[Path]:
    if match := re.fullmatch(r"(\w+\.\w+)\.(\w+(\.\w+)*)", name):
        with contextlib.suppress(ImportError):
            collection = import_module(f"ansible_collections.{match[1]}")
            return [Path(root, "roles", *match[2].split(".")) for root in collection.__path__]
    return []


def _find(name: str, folders: Sequence[Path]) -> Path | None:
    for path in (*_in_collection(name), *(folder / os.path.expanduser(name) for folder in folders)):
        if (path / "tasks").is_dir() or (path / "meta").is_dir():
            return path.absolute()
    return None


def locate(names: Sequence[str], variables: Mapping[str, Any]) -> list[Path]:
    paths = []
    for index, name in enumerate(names):
        if not (path := _find(name, _folders(variables))):
            fix = "There is no such role beside the inventory, in the current folder, their roles/ or roles_path"
            raise refuse(f"ray_image_roles[{index}]", name, fix)
        paths.append(path)
    return paths


def to_include(names: Sequence[str], variables: Mapping[str, Any]) -> list[str]:
    """A collection's role goes by its name, so that it finds its collection's plugins."""
    return [name if path in _in_collection(name) else str(path) for name, path in zip(names, locate(names, variables))]


def _files(role: Path) -> Iterator[Path]:
    for part in sorted(role.iterdir()):
        for folder, below, names in os.walk(part, followlinks=True) if re.fullmatch(_PARTS, part.name) else ():
            below[:] = sorted(set(below) - set(_NOISE))
            yield from (Path(folder, name) for name in sorted(set(names) - set(_NOISE)) if Path(folder, name).is_file())


def _named_roles(node: Any) -> Iterator[Any]:
    if isinstance(node, list):
        for item in node:
            yield from _named_roles(item)
    for key, value in node.items() if isinstance(node, dict) else ():
        if key == "dependencies" and isinstance(value, list):
            yield from (item.get("role") or item.get("name") if isinstance(item, dict) else item for item in value)
        elif re.fullmatch(_ROLE_TASK, str(key)):
            yield value.get("name") if isinstance(value, dict) else re.sub(r".*name=(\S+).*", r"\1", str(value))
        elif key in ("block", "rescue", "always"):
            yield from _named_roles(value)


def _value(name: str, variables: Mapping[str, Any], templar: Any) -> Any:
    with contextlib.suppress(AnsibleError):
        return templar.resolve_variable_expression(name)
    return variables[name]


def describe(names: Sequence[str], variables: Mapping[str, Any], templar: Any) -> dict[str, Any]:
    """A hash of the files of these roles and those that they call, and the user's variables that the files name."""
    pending, seen, words = locate(names, variables), set(), set()
    total = hashlib.sha256()
    while pending:
        role = pending.pop(0)
        if role.resolve() in seen:
            continue
        seen.add(role.resolve())
        for path in _files(role):
            relative = path.relative_to(role)
            with path.open("rb") as file:
                total.update(os.fsencode(f"{len(seen)}/{relative}\0") + hashlib.file_digest(file, "sha256").digest())
            if relative.parts[0] == "files" or path.stat().st_size > _LARGEST_TEXT:
                continue
            text = path.read_text("utf-8", errors="replace")
            words.update(re.findall(r"\w+", text))
            if relative.parts[0] in ("tasks", "meta") and re.search("_role|dependencies", text):
                with contextlib.suppress(yaml.YAMLError):
                    called = map(str, _named_roles(yaml.load(text, yaml.BaseLoader)))
                    pending += filter(None, (_find(name, [role.parent, *_folders(variables)]) for name in called))
    used = sorted(name for name in words.intersection(variables) if not re.fullmatch(_VOLATILE, name))
    return {"files": total.hexdigest(), "variables": {name: _value(name, variables, templar) for name in used}}
