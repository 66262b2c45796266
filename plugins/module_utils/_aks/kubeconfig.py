"""An AKS cluster's kubeconfig in a private file, fetched again only when it may be out of date."""

from __future__ import annotations

import os
import re
import shutil
import time
from pathlib import Path

from .._azure import login
from .._cloud.data import dig
from .._core.values import InputError
from .._core.versions import fingerprint
from .._system.changes import Changes
from .._system.layout import SIGNATURE
from .._system.system import HostError
from .client import Client
from .spec import Aks

# AKS renews certificates by itself, and does not promise that the cluster's entity tag shows it.
_SECONDS = 24 * 3600


def _header(aks: Aks) -> str:
    """Whose credentials these are, and for which cluster."""
    who = [aks.auth, *(os.environ.get(f"AZURE_{name}_ID") for name in ("CLIENT", "SUBSCRIPTION"))]
    return f"{SIGNATURE}\n# format 1, {fingerprint([aks.subscription, aks.resource_group, aks.cluster, who])}"


def stored(path: Path) -> str:
    try:
        text = path.read_text(errors="replace") if path.exists() else ""
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Choose another place for the kubeconfig.") from None
    if text and not text.startswith(SIGNATURE):
        raise InputError(f"{path} exists, and rayfleet did not write it. Move it away, or choose another place.")
    return text


def is_recent(path: Path, aks: Aks) -> bool:
    return stored(path).startswith(_header(aks)) and time.time() - path.stat().st_mtime < _SECONDS


def current(client: Client, path: Path) -> tuple[str, bool]:
    """The text that `path` should have, and whether its credentials differ from those there."""
    old, cluster = stored(path), client.cluster
    header = f"{_header(client.aks)} {fingerprint([dig(cluster, 'properties', 'resourceUID'), cluster.get('eTag')])}\n"
    if old.startswith(header) and is_recent(path, client.aks):
        return old, False
    body = _signing_in(client.kubeconfig(), login.method(client.aks.auth))
    return header + body, old.split("\n", 2)[-1] != body


def save(path: Path, text: str) -> None:
    changes = Changes()
    try:
        changes.folder(path.parent, 0o700)
        if not changes.write(path, text, 0o600, show=False) and time.time() - path.stat().st_mtime >= _SECONDS:
            path.touch()
    except (OSError, HostError) as error:
        raise InputError(f"The kubeconfig cannot be written to {path}: {error}") from None


def _signing_in(text: str, auth: str) -> str:
    """With Entra ID, kubelogin would ask for a device code. Have it use the credentials that we use."""
    if not re.search(r"(?m)^\s*command: kubelogin\s*$", text):
        return text
    if not shutil.which("kubelogin"):
        raise InputError(
            "This AKS cluster signs in with Entra ID, and kubelogin is not on the PATH. Run `az aks install-cli`."
        )
    import yaml

    config = yaml.safe_load(text)
    mode = {"cli": "azurecli", "environment": "spn", "workload_identity": "workloadidentity"}.get(auth, "msi")
    for user in config["users"]:
        if run := dig(user, "user", "exec"):
            given = dict(zip(run["args"][1::2], run["args"][2::2]))
            # The cluster may be in another tenant than the Azure CLI's default one.
            more = {"spn": ("--tenant-id", "--environment"), "azurecli": ("--tenant-id",)}
            kept = ("--server-id", *more.get(mode, ()))
            run["args"] = [
                "get-token",
                "--login",
                mode,
                *(w for key in kept if key in given for w in (key, given[key])),
            ]
    return str(yaml.safe_dump(config))
