"""The controller's folder for one cluster. It is only a cache: everything in it comes from the hosts."""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..module_utils._host.changes import Changes, to_json

FILES = ("token", "env", "status.json", "join_key", "known_hosts")


class Cache:
    def __init__(self, settings: Mapping[str, Any], check: bool = False) -> None:
        self.settings = settings
        self.folder = Path(settings["state_dir"])
        self.changes = Changes(check)

    def read(self, name: str) -> str:
        path = self.folder / name
        return path.read_text().strip() if path.exists() else ""

    def write(self, name: str, text: str) -> None:
        if not self.changes.check:
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            self.folder.chmod(0o700)
            self.changes.write(self.folder / name, text, 0o600, show=False)

    def write_status(self, nodes: Sequence[Mapping[str, Any]]) -> None:
        self.write("status.json", to_json({"name": self.settings["cluster_name"], "nodes": nodes}))

    def write_env(self, head: Mapping[str, Any], python: str) -> None:
        """What a shell sources to use Ray's own commands: directly for a local head, else through a tunnel."""
        env = {"RAY_AUTH_MODE": head["auth_mode"]}
        if head["auth_mode"] == "token":
            env["RAY_AUTH_TOKEN_PATH"] = str(self.folder / "token")
        host = head["dashboard_host"].replace("0.0.0.0", "127.0.0.1") if head["embedded"] else "127.0.0.1"
        env["RAY_API_SERVER_ADDRESS"] = env["RAY_ADDRESS"] = f"http://{host}:{head['dashboard_port']}"
        if head["network"] == "loopback" and head["embedded"]:
            env.update(RAY_ADDRESS=f"127.0.0.1:{head['port']}", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
        lines = [f"export {name}={shlex.quote(value)}\n" for name, value in env.items()]
        if head["embedded"]:
            lines.append(f'export PATH={shlex.quote(str(Path(python).parent))}:"$PATH"\n')
        self.write("env", "".join(lines))

    def forget(self) -> None:
        for name in FILES:
            if (self.folder / name).is_file():
                self.changes.remove(self.folder / name)
        self.changes.remove_if_empty(self.folder)
