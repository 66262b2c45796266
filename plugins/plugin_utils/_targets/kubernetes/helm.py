"""The helm program, pointed at a session's cluster."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
from pathlib import Path

from ....module_utils._core.values import InputError
from ....module_utils._kubernetes.api import Api


class Helm:
    def __init__(self, api: Api, why: str) -> None:
        if not shutil.which("helm"):
            raise InputError(f"The program helm is not in PATH. Install Helm 3.13 or newer, which is needed to {why}.")
        self._env = {**os.environ, "HELM_DRIVER": "secret", "HELM_KUBECONTEXT": api.context}
        if isinstance(api.kubeconfig, dict):
            path = Path(api.private, "kubeconfig")
            path.touch(0o600)
            path.write_text(json.dumps(api.kubeconfig))
            self._env["KUBECONFIG"] = str(path)
        elif api.kubeconfig:
            self._env["KUBECONFIG"] = api.kubeconfig

    def __call__(self, *words: str, given: str = "") -> str:
        """Values are `given` on standard input, and so are on no command line."""
        done = subprocess.run(["helm", *words], env=self._env, input=given, capture_output=True, encoding="utf-8")
        if done.returncode:
            raise InputError(f"`helm {words[0]}` failed: {done.stderr.strip()[-1500:]}")
        return done.stdout
