"""The files that describe one node, and the state that its launcher reports."""

from __future__ import annotations

import json
import os
import zlib
from collections.abc import Mapping
from typing import Any

FORMAT = 1
MARKER = "RAYFLEET_NODE"
# Names the file that exists while the host is about to go.
NOTICE = "RAYFLEET_EVICTION_NOTICE"


def read_json(path: str) -> dict[str, Any]:
    """The file's content, or nothing if it is absent or torn."""
    try:
        with open(path, encoding="utf-8") as file:
            content = json.load(file)
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return {}
    return content if isinstance(content, dict) else {}


def write_json(path: str, content: Mapping[str, Any]) -> None:
    """Replace the file in one step."""
    with open(path + ".new", "w", encoding="utf-8") as file:
        json.dump({"format": FORMAT, **content}, file)
    os.replace(path + ".new", path)


def digest(*contents: bytes) -> str:
    """Tells one version of a node's files from the next. Not hashlib, which costs 4 MB in a resident process."""
    return "".join(f"{zlib.crc32(content):08x}" for content in contents)


class Node:
    """node.json, variables.json and the token, as they were when read."""

    def __init__(self, folder: str) -> None:
        contents = []
        for name in ("node.json", "variables.json", "token"):
            with open(os.path.join(folder, name), "rb") as file:
                contents.append(file.read())
        self.folder = folder
        self.digest = digest(*contents)
        self.settings: dict[str, Any] = json.loads(contents[0])
        self.variables: dict[str, str] = json.loads(contents[1])["variables"]
        self.token = contents[2].decode().strip()

    def environment(self) -> dict[str, str]:
        """What Ray's processes run with. Ray's settings in the caller's shell may be for another cluster."""
        env = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
        # Ray then drops its copy of a job's code as soon as nothing uses it.
        env["RAY_RUNTIME_ENV_WORKING_DIR_CACHE_SIZE_GB"] = "0"
        env.update(self.settings["environment"])
        env.update(self.variables)
        env["PATH"] = os.path.dirname(self.settings["python"]) + os.pathsep + env.get("PATH", os.defpath)
        # Without SPT_NOENV, a process that sets its title writes over its variables, and so over the marker.
        env.update({MARKER: self.folder, "SPT_NOENV": "1"})
        return env


def report(node: Node, **state: Any) -> None:
    """Say what the launcher is doing. A full disk must not end the node, so a failed write is let go."""
    path = node.settings["state"]
    state.update(pid=os.getpid(), digest=node.digest)
    state.update(python=node.settings["python"], ports=list(node.settings["ports"].values()))
    try:
        write_json(path, state)
    except OSError as error:
        print(f"cannot write {path}: {error}", flush=True)
