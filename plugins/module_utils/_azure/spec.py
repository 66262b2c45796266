"""An Azure cluster file."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

from .._cloud import tags
from .._cloud.spec import POOL_NAME, Cluster, Counted, Machine, Network
from .._core.schema import Choice, Count, Flag, ListOf, MapOf, Number, Section, Spec, Text, child, setting
from .._core.values import InputError, refuse

IMAGES = {
    "ubuntu": "Canonical:ubuntu-24_04-lts:server:latest",
    "ubuntu-arm64": "Canonical:ubuntu-24_04-lts:server-arm64:latest",
    "ubuntu-22.04": "Canonical:0001-com-ubuntu-server-jammy:22_04-lts-gen2:latest",
    "hpc": "microsoft-dsvm:ubuntu-hpc:2404:latest",
    "dsvm": "microsoft-dsvm:ubuntu-2204:2204-gen2:latest",
}
# Two cores and 8 GiB each. Which series a subscription has quota for cannot be foreseen. The last is closed to new
# subscriptions, and is the one that earlier clusters have.
DEFAULT_SIZES = tuple(f"Standard_D2{series}" for series in ("s_v5", "as_v5", "s_v6", "as_v6", "s_v7", "as_v7", "s_v3"))
METRICS = {
    "cpu": "Percentage CPU",
    "free_memory": "Available Memory Percentage",
    "free_memory_bytes": "Available Memory Bytes",
    "credits_remaining": "CPU Credits Remaining",
    "credits_consumed": "CPU Credits Consumed",
}
AUTH = ("auto", "cli", "environment", "workload_identity", "managed_identity")
DISK_TYPES = ("Standard_LRS", "StandardSSD_LRS", "Premium_LRS", "StandardSSD_ZRS", "Premium_ZRS")
# Azure refuses these as a VM's login account.
_ACCOUNTS = (
    "administrator admin user user1 test user2 test1 user3 admin1 a actuser adm admin2 aspnet backup console"
    " david guest john owner root server sql support support_388945a0 sys test2 test3 user4 user5"
)

_ID = r"/subscriptions/[^/\s]+/resourceGroups/[^/\s]+/providers/"
SIZE = Text(r"(?i)(standard|basic)_[\w-]+", "Use an Azure size, such as Standard_D2s_v5")
ZONE = Text(r"[1-9]", "Use a zone's number: 1, 2 or 3")
SUBSCRIPTION = Text(r"[0-9a-fA-F-]{36}", "Give the subscription's id")
LOCATION = Text(r"[a-z][a-z0-9]+", "Use a region's short name, such as westus2")
GROUP = Text(r"[\w().-]{0,89}[\w()-]", "Use up to 90 letters, digits and _ - . ( ), with no full stop at the end")
SUBNET = Text(
    rf"(?i){_ID}Microsoft\.Network/virtualNetworks/[^/\s]+/subnets/[^/\s]+",
    "Give the subnet's full id, as `az network vnet subnet show --query id` prints it",
)
IDENTITY = Text(
    rf"(?i){_ID}Microsoft\.ManagedIdentity/userAssignedIdentities/[^/\s]+",
    "Give the identity's full id, as `az identity show --query id` prints it",
)
IMAGE = Text(
    rf"{'|'.join(IMAGES)}|[\w.-]+(:[\w.-]+){{3}}"
    rf"|(?i:{_ID}Microsoft\.Compute/(images/[^/\s]+|galleries/[^/\s]+/images/[^/\s]+(/versions/[^/\s]+)?))",
    f"Use one of {', '.join(IMAGES)}, a URN (publisher:offer:sku:version), or the id of a gallery or managed image",
)
TAGS = MapOf(
    Text(rf"(?!(?i:{tags.PREFIX}))[^<>%&\\?/]{{1,512}}", f"Use none of <>%&\\?/ and do not start with {tags.PREFIX}"),
    Text(r".{0,256}", "Use one line of up to 256 characters"),
)
MAX_TAGS = 44


@dataclass(frozen=True)
class Disk(Spec):
    size_gb: int = setting(Count(1, 32767), "The size in GiB.", required=True)
    type: str = setting(Choice(DISK_TYPES), "The kind of disk.", "StandardSSD_LRS")


@dataclass(frozen=True)
class Rule(Spec):
    metric: str = setting(Choice(tuple(METRICS)), "What to watch, averaged over the pool.", "cpu")
    above: float | None = setting(Number(), "Act when the metric is above this.")
    below: float | None = setting(Number(), "Act when the metric is below this.")
    minutes: int = setting(Count(5, 720), "How many minutes to average over.", 10)
    change: int = setting(Count(-1000, 1000), "How many VMs to add; a negative number removes.", required=True)
    cooldown: int = setting(Count(1, 10080), "Minutes to wait before the next change.", 5)

    def check(self, path: str) -> None:
        if (self.above is None) == (self.below is None):
            raise InputError(f"{path} needs either above or below. Give exactly one.")
        if self.change == 0:
            raise refuse(child(path, "change"), 0, "Use a positive number to add VMs, or a negative one to remove")


@dataclass(frozen=True)
class AzureMachine(Machine):
    size: tuple[str, ...] = setting(
        ListOf(SIZE, may_be_empty=False),
        "The VM size, or sizes to try in order. Of the default ones, one that the subscription may have is chosen.",
        list(DEFAULT_SIZES),
    )
    zones: tuple[str, ...] = setting(ListOf(ZONE), "Zones to try.", [])
    image: str | None = setting(IMAGE, "The image, if not the cluster's.")
    identity: str | None = setting(IDENTITY, "A user-assigned identity, if not the cluster's.")
    tags: dict[str, str] = setting(TAGS, "Tags besides the cluster's.", {})
    disk_gb: int | None = setting(Count(1, 4095), "The OS disk's size in GiB, if not the image's.")
    disk_type: str = setting(Choice(DISK_TYPES), "The kind of OS disk.", "StandardSSD_LRS")
    data_disks: tuple[Disk, ...] = setting(ListOf(Section(Disk)), "Empty disks, deleted with the VM.", [])
    eviction_policy: str = setting(Choice(("Delete", "Deallocate")), "What becomes of an evicted VM.", "Deallocate")
    max_price: float = setting(Number(), "The most to pay for a Spot VM, in US dollars an hour; -1 for no cap.", -1)
    trusted_launch: bool = setting(Flag(), "Use Secure Boot and a virtual TPM.", False)

    @property
    def has_default_size(self) -> bool:
        return self.size == DEFAULT_SIZES

    @property
    def has_secure_boot(self) -> bool:
        return self.trusted_launch

    def check(self, path: str) -> None:
        super().check(path)
        check_max_price(path, self.max_price)


@dataclass(frozen=True)
class AzurePool(Counted, AzureMachine):
    eviction_policy: str = setting(Choice(("Delete", "Deallocate")), "What becomes of an evicted VM.", "Delete")
    autoscale_rules: tuple[Rule, ...] = setting(ListOf(Section(Rule)), "Let Azure scale this pool by load.", [])

    @property
    def follows_cloud(self) -> bool:
        return bool(self.autoscale_rules)

    def check(self, path: str) -> None:
        super().check(path)
        if not self.autoscale_rules:
            return
        here, (low, _, high) = child(path, "autoscale_rules"), self.bounds
        if len(self.autoscale_rules) > 10:
            raise InputError(f"{here} has {len(self.autoscale_rules)} rules. Azure takes up to 10.")
        if len(self.placements) > (len(self.size) if self.has_default_size else 1):
            raise InputError(f"{here} scales one scale set. Give the pool one size, at most one zone and no fallback.")
        if not 1 <= low < high:
            raise InputError(f"{here} needs a min of 1 or more, since an empty pool has no load, and a greater max.")


@dataclass(frozen=True)
class AzureNetwork(Network):
    subnet: str | None = setting(SUBNET, "Your own subnet, which is never changed.")


@dataclass(frozen=True)
class AzureCluster(Cluster):
    location: str = setting(LOCATION, "The region, such as westus2.", required=True)
    subscription: str | None = setting(SUBSCRIPTION, "The subscription.")
    auth: str = setting(Choice(AUTH), "Where credentials come from.", "auto")
    resource_group: str | None = setting(GROUP, "The resource group; it is made if it does not exist.")
    network: AzureNetwork = setting(Section(AzureNetwork), "The network.", {})
    image: str = setting(IMAGE, "The image of every VM.", "ubuntu")
    identity: str | None = setting(IDENTITY, "A user-assigned identity for every VM.")
    tags: dict[str, str] = setting(TAGS, "Tags for all that we make.", {})
    head: AzureMachine = setting(Section(AzureMachine), "The head VM.", {})
    pools: dict[str, AzurePool] = setting(MapOf(POOL_NAME, Section(AzurePool)), "The worker pools.", {"cpu": {}})

    @property
    def group(self) -> str:
        return self.resource_group or f"rayfleet-{self.name}"

    def machine(self, pool: str) -> AzureMachine:
        """The head or a pool, with what it inherits from the cluster filled in."""
        own: AzureMachine = self.pools.get(pool, self.head)
        return dataclasses.replace(
            own, image=own.image or self.image, identity=own.identity or self.identity, tags={**self.tags, **own.tags}
        )

    def check(self, path: str) -> None:
        super().check(path)
        check_user("ssh.user", self.ssh.user)
        for pool in self.machines:
            if (count := len(self.machine(pool).tags)) > MAX_TAGS:
                raise InputError(f"tags gives {pool} {count} tags. Use up to {MAX_TAGS}: Azure allows 50 with ours.")
        self.network.check_room(self, reserved=5)


def check_max_price(path: str, price: float | None) -> None:
    if price is not None and price != -1 and not (price > 0 and round(price, 5) == price):
        fix = "Use a price above 0 with up to five decimals, or -1 to pay up to the on-demand price"
        raise refuse(child(path, "max_price"), price, fix)


def check_user(path: str, user: str) -> None:
    if user in _ACCOUNTS.split():
        raise refuse(path, user, "Azure refuses that account name: use another, such as ubuntu")
