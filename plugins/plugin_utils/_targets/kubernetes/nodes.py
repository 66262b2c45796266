"""Who provides a cluster's nodes and its kubeconfig."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ....module_utils._core.settings import Settings
from ....module_utils._kubernetes.spec import KubernetesCluster
from ....module_utils._system.changes import Changes


class Nodes:
    """Nodes that are simply there. A platform whose node pools we make overrides these steps."""

    def __init__(self, cluster: KubernetesCluster, settings: Settings, changes: Changes) -> None:
        self.cluster, self.settings, self.changes = cluster, settings, changes
        self.notices: list[str] = []

    def kubeconfig(self, fresh: bool) -> str | dict[str, Any] | None:
        """A file, a file's content, or None for the usual places. `up` and `down` ask for a `fresh` one."""
        return str(Path(self.cluster.kubeconfig).expanduser()) if self.cluster.kubeconfig else None

    def look(self) -> None:
        """Read and refuse, before `up` renders. It is not called for GitOps output."""

    def defaults(self) -> dict[str, dict[str, Any]]:
        """By pool: `cpu`, `memory` and `gpus` where the file has none, and more `node_selector` and `tolerations`."""
        return {}

    def manifests(self) -> list[dict[str, Any]]:
        """DaemonSets that the nodes need, for GitOps output."""
        return []

    def billed(self) -> str:
        """What goes on costing money if `down` is refused."""
        return "whatever the cluster's pods cost on their nodes"

    def replaced(self) -> set[str]:
        """The groups whose nodes `create` will delete, and their pods with them."""
        return set()

    def create(self, api: Any) -> None:
        """After every check, and before anything but a namespace and the CRDs is written to Kubernetes."""

    def shrink(self, api: Any) -> None:
        """After the cluster is ready, and so no longer uses the pools that have left the file."""

    def destroy(self, api: Any) -> None:
        """After the cluster's pods are gone."""

    def forget(self) -> None:
        """The last step of `down`, when Helm needs the kubeconfig no more."""
