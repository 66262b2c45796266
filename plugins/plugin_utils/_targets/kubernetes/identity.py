"""Where a cluster file points, as far as is known without signing in."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path
from typing import Any

import yaml

from ....module_utils._kubernetes.spec import KubernetesCluster
from ..._access.state_dirs import Identity


def _context(cluster: KubernetesCluster) -> tuple[str, str | None]:
    """The API server and the default namespace. As for kubectl, the first file that defines a name wins."""
    files = cluster.kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"
    paths = [path for file in files.split(os.pathsep) if (path := Path(file).expanduser()).is_file()]
    configs = [yaml.safe_load(path.read_bytes()) or {} for path in paths]

    def entry(kind: str, name: str) -> Any:
        return next(each[kind] for config in configs for each in config.get(f"{kind}s") or () if each["name"] == name)

    current = cluster.context or next(filter(None, (config.get("current-context") for config in configs)))
    context = entry("context", current)
    return entry("cluster", context["cluster"])["server"], context.get("namespace")


def identity_of(cluster: KubernetesCluster) -> Identity:
    server, namespace = "no kubeconfig", None
    if cluster.aks:
        server = f"AKS {cluster.aks.resource_group}/{cluster.aks.cluster}".lower()
    else:
        # A kubeconfig that cannot be used is reported when signing in, and writing manifests needs none.
        with contextlib.suppress(OSError, yaml.YAMLError, LookupError, TypeError, AttributeError, StopIteration):
            server, namespace = _context(cluster)
    return Identity("kubernetes", f"{server}, namespace {cluster.given_namespace or namespace or 'default'}")
