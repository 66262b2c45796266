"""A GCP cluster file."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from .._cloud import tags
from .._cloud.spec import POOL_NAME, Cluster, Counted, Machine, Network, Ssh, path_of
from .._core.schema import Choice, Count, Flag, ListOf, MapOf, Section, Spec, Text, child, setting
from .._core.values import InputError, refuse

IMAGES = {
    "ubuntu": "projects/ubuntu-os-cloud/global/images/family/ubuntu-2404-lts-amd64",
    "ubuntu-arm64": "projects/ubuntu-os-cloud/global/images/family/ubuntu-2404-lts-arm64",
    "ubuntu-22.04": "projects/ubuntu-os-cloud/global/images/family/ubuntu-2204-lts",
    "ubuntu-nvidia": "projects/ubuntu-os-accelerator-images/global/images/family/"
    "ubuntu-accelerator-2404-amd64-with-nvidia-580",
    "deep-learning": "projects/deeplearning-platform-release/global/images/family/common-cu129-ubuntu-2404-nvidia-580",
}
AUTH = ("auto", "cli", "environment", "metadata")
DISK_TYPES = ("pd-balanced", "pd-ssd", "pd-standard", "hyperdisk-balanced")
EVICTION_POLICIES = ("Delete", "Stop")
# With no `size`, the first of these that the project can have. Each has 2 CPUs and 8 GB. The last is for Arm.
DEFAULT_SIZES = ("e2-standard-2", "n2d-standard-2", "n2-standard-2", "t2a-standard-2")
MAX_LABELS = 60
MAX_METADATA_BYTES = 256 * 1024

_NAME = r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?"
_REGION = r"[a-z]+(-[a-z]+)+[0-9]+"
_IN_PROJECT = r"(https://(www|compute)\.googleapis\.com/compute/v1/)?(projects/[\w.:-]+/)?"
REGION = Text(_REGION, "Use a region, such as us-central1")
ZONE = Text(rf"{_REGION}-[a-z][a-z0-9]*", "Use a zone, such as us-central1-a")
SIZE = Text(r"[a-z][a-z0-9]*(-[a-z0-9]+)+", "Use a machine type, such as n1-standard-4")
GPU = Text(r"[a-z][a-z0-9]*(-[a-z0-9]+)+", "Use a GPU type, such as nvidia-tesla-t4")
TAG = Text(_NAME, "Use up to 63 lower-case letters, digits and inner hyphens, starting with a letter")
SUBNET = Text(
    rf"{_IN_PROJECT}regions/{_REGION}/subnetworks/{_NAME}", "Use projects/PROJECT/regions/REGION/subnetworks/NAME"
)
IMAGE = Text(
    rf"{'|'.join(map(re.escape, IMAGES))}|{_IN_PROJECT}global/images/(family/)?[a-z][\w-]*",
    f"Use one of {', '.join(IMAGES)}, or [projects/PROJECT/]global/images/[family/]NAME",
)
ACCOUNT = Text(r"default|[\w.+-]+@[\w.-]+", "Give the service account's email address, or default")
LABELS = MapOf(
    Text(
        rf"(?!{tags.PREFIX})[a-z][a-z0-9_-]{{0,62}}",
        f"Use up to 63 lower-case letters, digits, - and _, starting with a letter but not with {tags.PREFIX}",
    ),
    Text(r"[a-z0-9_-]{0,63}", "Use up to 63 lower-case letters, digits, - and _"),
)
METADATA = MapOf(
    Text(
        rf"(?!{tags.PREFIX}|(startup-script(-url)?|ssh-keys|enable-oslogin)$)[A-Za-z0-9_-]{{1,127}}",
        "Use letters, digits, - and _. For startup-script, ssh-keys and enable-oslogin, set ray_setup_commands,"
        " ssh.public_keys and os_login",
    ),
    Text(r"(?s).*"),
)

M = TypeVar("M", bound="GcpMachine")


def region_of(zone: str) -> str:
    return zone.rpartition("-")[0]


def takes_gpus(size: str) -> bool:
    """GPUs are attached to N1 machines only. Other series have them built in, or not at all."""
    return size.startswith(("n1-", "custom-"))


@dataclass(frozen=True)
class Disk(Spec):
    size_gb: int = setting(Count(10, 65536), "The size in GiB.", required=True)
    type: str | None = setting(Choice(DISK_TYPES), "The kind of disk.")


@dataclass(frozen=True)
class GcpMachine(Machine):
    size: tuple[str, ...] = setting(
        ListOf(SIZE, may_be_empty=False), "The machine type, or types to try in order.", list(DEFAULT_SIZES)
    )
    zones: tuple[str, ...] = setting(ListOf(ZONE), "Zones to try in order, if not the cluster's.", [])
    gpu: str | None = setting(GPU, "The type of GPU to attach to an N1 size.")
    gpu_count: int = setting(Count(1, 16), "How many of that GPU each VM gets.", 1)
    image: str | None = setting(IMAGE, "The image, if not the cluster's.")
    service_account: str | None = setting(ACCOUNT, "A service account, if not the cluster's.")
    labels: dict[str, str] = setting(LABELS, "Labels besides the cluster's.", {})
    metadata: dict[str, str] = setting(METADATA, "Instance metadata to add.", {})
    network_tags: tuple[str, ...] = setting(ListOf(TAG), "Network tags to add, for your own firewall rules.", [])
    disk_gb: int | None = setting(Count(10, 65536), "The boot disk's size in GiB.")
    disk_type: str | None = setting(Choice(DISK_TYPES), "The kind of boot disk.")
    data_disks: tuple[Disk, ...] = setting(ListOf(Section(Disk)), "Empty disks, deleted with the VM.", [])
    preemptible: bool = setting(Flag(), "Use the older kind of Spot VM, which lasts 24 hours at most.", False)
    eviction_policy: str = setting(Choice(EVICTION_POLICIES), "What becomes of an evicted Spot VM.", "Stop")
    secure_boot: bool = setting(Flag(), "Use Secure Boot.", False)

    @property
    def has_secure_boot(self) -> bool:
        return self.secure_boot

    def check(self, path: str) -> None:
        super().check(path)
        if self.preemptible and not self.spot:
            raise refuse(child(path, "preemptible"), True, "It is a kind of Spot VM: set spot: true too, or remove it")
        if self.gpu and not any(map(takes_gpus, self.size)):
            fix = "GPUs attach to N1 sizes only: use one such as n1-standard-4, or for built-in GPUs remove this key"
            raise refuse(child(path, "gpu"), self.gpu, fix)
        if self.gpu_count != 1 and not self.gpu:
            raise refuse(child(path, "gpu_count"), self.gpu_count, "Set gpu too, or remove it")
        for key, count in (("labels", len(self.labels)), ("network_tags", len(self.network_tags))):
            if count > MAX_LABELS:
                raise InputError(f"{child(path, key)} has {count} entries. Use up to {MAX_LABELS}: GCP allows 64.")
        if sum(len(value.encode()) for value in self.metadata.values()) > MAX_METADATA_BYTES:
            raise InputError(f"{child(path, 'metadata')} is over 256 KiB. Put large files in ray_file_mounts.")


@dataclass(frozen=True)
class GcpPool(Counted, GcpMachine):
    eviction_policy: str = setting(Choice(EVICTION_POLICIES), "What becomes of an evicted Spot VM.", "Delete")


@dataclass(frozen=True)
class GcpNetwork(Network):
    subnet: str | None = setting(SUBNET, "Your own subnet, which is never changed. It may be in a shared VPC.")
    firewall: bool | None = setting(Flag(), "Make firewall rules for the cluster's VMs.")

    @property
    def has_firewall(self) -> bool:
        return (not self.subnet or self.has_public_ip) if self.firewall is None else self.firewall

    def check(self, path: str) -> None:
        super().check(path)
        if self.firewall is False and not self.subnet:
            raise refuse(child(path, "firewall"), False, "A new network lets nothing in without rules: remove it")


def check_subnet(path: str, subnet: str | None, region: str) -> None:
    if subnet and subnet.split("/")[-3] != region:
        raise refuse(path, subnet, f"The VMs are in {region}: use a subnet of that region")


def check_zones(path: str, zones: Iterable[str], region: str) -> None:
    for zone in zones:
        if region_of(zone) != region:
            raise refuse(path, zone, f"All VMs share one subnet: use a zone of {region}")


@dataclass(frozen=True)
class GcpCluster(Cluster):
    """Once parsed, the head and the pools hold what they inherit from the cluster."""

    zone: tuple[str, ...] = setting(
        ListOf(ZONE, may_be_empty=False), "The zone, such as us-central1-a, or zones to try in order.", required=True
    )
    project: str | None = setting(Text(), "The project's id.")
    auth: str = setting(Choice(AUTH), "Where credentials come from.", "auto")
    network: GcpNetwork = setting(Section(GcpNetwork), "The network.", {})
    image: str = setting(IMAGE, "The image of every VM.", "ubuntu")
    service_account: str | None = setting(ACCOUNT, "A service account for every VM.")
    labels: dict[str, str] = setting(LABELS, "Labels for every VM and disk.", {})
    os_login: bool | None = setting(Flag(), "Log in through OS Login, or turn it off for these VMs.")
    head: GcpMachine = setting(Section(GcpMachine), "The head VM.", {})
    pools: dict[str, GcpPool] = setting(MapOf(POOL_NAME, Section(GcpPool)), "The worker pools.", {"cpu": {}})

    @classmethod
    def parse(cls, raw: Any, path: str = "", also_known: Iterable[str] = ()) -> GcpCluster:
        cluster = super().parse(raw, path, also_known)
        pools = {name: cluster._inherit(name, pool) for name, pool in cluster.pools.items()}
        return dataclasses.replace(cluster, head=cluster._inherit("head", cluster.head), pools=pools)

    def _inherit(self, pool: str, own: M) -> M:
        machine = dataclasses.replace(
            own,
            zones=own.zones or self.zone,
            image=own.image or self.image,
            service_account=own.service_account or self.service_account,
            labels={**self.labels, **own.labels},
        )
        machine.check(path_of(pool))
        return machine

    @property
    def region(self) -> str:
        return region_of(self.zone[0])

    def machine(self, pool: str) -> GcpMachine:
        return self.pools.get(pool, self.head)

    def check(self, path: str) -> None:
        super().check(path)
        check_zones("zone", self.zone, self.region)
        for pool, machine in self.machines.items():
            check_zones(f"{path_of(pool)}.zones", machine.zones, self.region)
        check_subnet("network.subnet", self.network.subnet, self.region)
        self.network.check_room(self, reserved=4)
        check_user("ssh.user", self.ssh.user, self.os_login)


def check_user(path: str, user: str, os_login: bool | None) -> None:
    if user == "root":
        raise refuse(path, user, "GCP's images refuse root logins: use another account, such as ubuntu")
    if os_login and user == Ssh().user:
        fix = "Under OS Login, give your own user name, as `gcloud compute os-login describe-profile` shows it"
        raise refuse(path, user, fix)
