"""The tunnel of `connect`, with a relay in the place of ssh."""

from __future__ import annotations

import contextlib
import json
import os
import socket
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any, cast

from ....module_utils._core.values import InputError
from ....module_utils._core.versions import fingerprint
from ....module_utils._kubernetes.api import Api, Object
from ..._access.tunnel import SOCKET, Tunnel


def _absolute(kubeconfig: str | dict[str, Any] | None) -> Any:
    """The relay runs in another folder, where a relative path would be wrong."""
    files = kubeconfig or os.environ.get("KUBECONFIG")
    if isinstance(files, str):
        return os.pathsep.join(os.path.abspath(os.path.expanduser(each)) for each in files.split(os.pathsep) if each)
    return files


class PodTunnel(Tunnel):
    _config: Mapping[str, Any] = {}

    def to_head(self, api: Api, cluster: Object, targets: Mapping[str, str]) -> dict[str, str]:
        metadata = cluster["metadata"]
        self._config = {
            "kubeconfig": _absolute(api.kubeconfig),
            "context": api.context,
            "namespace": metadata["namespace"],
            "name": metadata["name"],
        }
        command = [sys.executable, "-m", f"{__package__}.relay"]
        # A port-forward ends in the pod, so only the port of each target counts.
        ports = {name: f"head:{target.rpartition(':')[2]}" for name, target in targets.items()}
        return self.ensure(command, fingerprint([self._config, metadata["uid"]]), ports)

    def _control(self, order: str) -> bool:
        with contextlib.suppress(OSError), contextlib.chdir(self._folder), socket.socket(socket.AF_UNIX) as link:
            link.settimeout(10)
            link.connect(SOCKET)
            link.sendall(order.encode())
            return link.recv(2) == b"ok"
        return False

    def _start(self, command: list[str], forwards: Mapping[int, str]) -> str:
        ports = [[port, int(target.rpartition(":")[2])] for port, target in forwards.items()]
        collections = Path(__file__).parents[len(str(__package__).split("."))]
        relay = subprocess.Popen(
            command,
            cwd=self._folder,
            env={**os.environ, "PYTHONPATH": os.pathsep.join([str(collections), *filter(None, sys.path)])},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        with cast(IO[bytes], relay.stdin) as stdin:
            stdin.write(json.dumps({**self._config, "ports": ports, "socket": SOCKET}).encode())
        problem = cast(IO[bytes], relay.stdout).read().decode(errors="replace").strip()
        if "Address already in use" in problem or self._control("check"):
            return problem
        raise InputError(f"The port-forward cannot be opened: {problem or f'exit status {relay.wait()}'}")
