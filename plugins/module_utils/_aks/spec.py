"""What AKS adds to a Kubernetes cluster file."""

from __future__ import annotations

from dataclasses import dataclass

from .._azure import spec as azure
from .._core.schema import Choice, Count, Flag, ListOf, Number, Spec, Text, child, setting
from .._core.values import InputError, refuse

CLUSTER = Text(r"[A-Za-z0-9]([\w-]{0,61}[A-Za-z0-9])?", "Give the AKS cluster's name, as `az aks list` prints it")
NODE_POOL = Text(r"[a-z][a-z0-9]{0,11}", "Use up to 12 lower-case letters and digits, starting with a letter")
DEVICE_PLUGIN = "nvcr.io/nvidia/k8s-device-plugin:v0.19.2"


@dataclass(frozen=True)
class Aks(Spec):
    resource_group: str = setting(azure.GROUP, "The resource group of the AKS cluster.", required=True)
    cluster: str = setting(CLUSTER, "The name of the AKS cluster, which must exist.", required=True)
    subscription: str | None = setting(azure.SUBSCRIPTION, "The subscription.")
    auth: str = setting(Choice(azure.AUTH), "Where Azure credentials come from.", "auto")
    tags: dict[str, str] = setting(azure.TAGS, "Tags for the node pools that we make.", {})
    device_plugin: bool = setting(Flag(), "Run NVIDIA's device plugin on the GPU node pools that we make.", True)
    device_plugin_image: str = setting(Text(r"\S+", "Give an image's name"), "That plugin's image.", DEVICE_PLUGIN)

    def check(self, path: str) -> None:
        if (count := len(self.tags)) > azure.MAX_TAGS:
            raise InputError(f"{child(path, 'tags')} has {count} tags. Use up to {azure.MAX_TAGS}: Azure allows 50.")


@dataclass(frozen=True)
class Nodes(Spec):
    """The keys of the head or of a pool that describe its AKS node pool."""

    size: tuple[str, ...] | None = setting(
        ListOf(azure.SIZE, may_be_empty=False), "AKS: the VM size of its node pool, or sizes to try in order."
    )
    zones: tuple[str, ...] | None = setting(ListOf(azure.ZONE), "AKS: the zones to spread its nodes over.")
    disk_gb: int | None = setting(Count(30, 2048), "AKS: the size of a node's OS disk in GiB.")
    max_price: float | None = setting(Number(), "AKS: the most to pay for a Spot node, in US dollars an hour.")
    node_pool: str | None = setting(NODE_POOL, "AKS: run on this existing node pool, which is never changed.")

    @property
    def node_keys(self) -> list[str]:
        """Those that are given."""
        return [key for key in ("size", "zones", "disk_gb", "max_price", "node_pool") if getattr(self, key) is not None]

    @property
    def sizes(self) -> tuple[str, ...]:
        return self.size or azure.DEFAULT_SIZES

    def check_price(self, path: str, spot: bool) -> None:
        if self.max_price is not None and not spot:
            raise refuse(child(path, "max_price"), self.max_price, "Remove it: these nodes are not Spot")

    def check(self, path: str) -> None:
        super().check(path)
        if self.node_pool and (key := self.node_keys[0]) != "node_pool":
            raise InputError(f"{child(path, key)} does not go with node_pool, which is used as it is. Remove one.")
        azure.check_max_price(path, self.max_price)
