"""One AKS cluster, through azure-mgmt-containerservice."""

from __future__ import annotations

import base64
import time
from collections.abc import Callable
from typing import Any, ClassVar

from .._azure.arm import Arm
from .._azure.errors import AzureError
from .._cloud import calls
from .._cloud.data import Json, dig
from .._cloud.model import CloudError
from .._core.values import nearest, refuse
from .spec import Aks

_SETTLED = ("Succeeded", "Failed", "Canceled")


class _Arm(Arm):
    libraries: ClassVar[dict[str, tuple[str, str]]] = {
        **Arm.libraries,
        "aks": ("azure.mgmt.containerservice", "ContainerServiceClient"),
    }
    needs = ("aks", "compute")
    requirements = "requirements-aks.txt"


def is_busy(pool: Json) -> bool:
    return pool.get("provisioningState") not in _SETTLED


class Client:
    """A node pool is the map of its properties, with its `name` among them."""

    def __init__(self, aks: Aks, path: str = "aks.cluster") -> None:
        self.aks, self.name, self._path = aks, aks.cluster, path
        self.arm = _Arm(aks.resource_group, aks.subscription, aks.auth)
        self._sdk = self.arm.client("aks")
        self.cluster: Json = {}
        self.pools: dict[str, Json] = {}

    def read(self) -> bool:
        """The cluster and every node pool, in one call. False if there is no such cluster."""
        what = f"the AKS cluster {self.name}"
        self.cluster = self.arm.read(what, self._sdk.managed_clusters.get, self.arm.group, self.name) or {}
        self.pools = {pool["name"]: pool for pool in dig(self.cluster, "properties", "agentPoolProfiles") or []}
        return bool(self.cluster)

    @property
    def stopped(self) -> bool:
        return bool(dig(self.cluster, "properties", "powerState", "code") == "Stopped")

    def require(self, running: bool = True) -> None:
        group = self.arm.group
        if not self.cluster and not self.read():
            others = self.arm.read("the AKS clusters", self._sdk.managed_clusters.list) or []
            places = {each["name"]: each["id"].split("/")[4] for each in others}
            close = nearest(self.name, places)
            fix = f"There is {close} in {places[close]}" if close else "Name an existing one, or run `az aks create`"
            raise refuse(self._path, self.name, f"The resource group {group} has no such AKS cluster. {fix}")
        if running and self.stopped:
            raise CloudError(f"The AKS cluster {self.name} is stopped. Run `az aks start -g {group} -n {self.name}`.")

    def kubeconfig(self) -> str:
        call, what = self._sdk.managed_clusters.list_cluster_user_credentials, f"the kubeconfig of {self.name}"
        options = {"format": "exec"} if dig(self.cluster, "properties", "aadProfile") else {}
        value = dig(self.arm.read(what, call, self.arm.group, self.name, **options), "kubeconfigs", 0, "value")
        if not value:
            raise CloudError(f"Azure has no kubeconfig for the AKS cluster {self.name}.")
        return base64.b64decode(value).decode()

    def put(self, name: str, properties: Json, found: Json | None) -> None:
        """Create a node pool, or change `found`. It fails if somebody else has done either in the meantime."""
        unchanged = {"If-Match": found["eTag"]} if found and found.get("eTag") else {}
        guard = unchanged if found else {"If-None-Match": "*"}
        doing = f"{'update' if found else 'create'} the node pool {name}"
        self._write(
            doing, self._sdk.agent_pools.begin_create_or_update, name, {"properties": properties}, headers=guard
        )

    def delete(self, name: str) -> None:
        self._write(f"delete the node pool {name}", self._sdk.agent_pools.begin_delete, name)

    def _write(self, doing: str, call: Callable[..., Any], *arguments: Any, **options: Any) -> None:
        began = time.monotonic()
        while True:
            try:
                handle = self.arm.send(doing, call, self.arm.group, self.name, *arguments, **options)
                break
            except AzureError as error:
                # AKS turns a call away while it, or anybody, works on the cluster.
                age = time.monotonic() - began
                if error.status != 409 or "in progress" not in error.detail.replace("-", " ") or age > calls.PATIENCE:
                    raise
                time.sleep(min(0.1 + age / 2, 15))
        self.arm.wait(handle, doing)
