"""A cluster's resource group and network, up to the interface that holds the head's address."""

from __future__ import annotations

import ipaddress
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .._cloud import calls, tags
from .._cloud.data import dig
from .._cloud.model import Change
from .._core.values import InputError, refuse
from . import spec, wire
from .arm import IP, NAT, NIC, NSG, SUBNET, VNET, Arm, Json, Kind


class Part(NamedTuple):
    kind: Kind
    name: str
    # None if the part must not exist.
    body: Json | None
    # A part needs those of lower tiers.
    tier: int

    def __str__(self) -> str:
        return f"{self.kind.noun} {self.name}"


def claim(kind: Kind, found: Json | None, owner: str, location: str | None = None) -> None:
    """Refuse to go on if a name that we need is somebody else's, or is ours in another region."""
    if found and not tags.owned(found.get("tags"), owner):
        raise InputError(
            f"The {kind.noun} {found['name']} exists without the tag {tags.OWNER}: {owner}, so it is not ours to"
            " change. Choose another name or resource group."
        )
    if found and location and wire.region(found["location"]) != location:
        fix = f"The {kind.noun} {found['name']} is in {found['location']} and cannot move: remove the cluster first"
        raise refuse("location", location, fix)


def nic_body(subnet_id: str, public_ip_id: str | None = None, nsg_id: str | None = None) -> Json:
    """Azure gives an interface its address when it is made, and keeps that until it is deleted."""
    address = {"subnet": {"id": subnet_id}, "publicIPAddress": {"id": public_ip_id} if public_ip_id else None}
    configuration = {"name": "primary", "properties": {"primary": True, **address}}
    return {
        "properties": {"ipConfigurations": [configuration], "networkSecurityGroup": {"id": nsg_id} if nsg_id else None}
    }


def address_of(nic: Json | None) -> str:
    return dig(nic, "properties", "ipConfigurations", 0, "properties", "privateIPAddress") or ""


def subnet_of(nic: Json | None) -> str:
    return dig(nic, "properties", "ipConfigurations", 0, "properties", "subnet", "id") or ""


def _merged(cidrs: Sequence[str]) -> list[str]:
    """Azure refuses a rule whose ranges overlap."""
    return sorted(map(str, ipaddress.collapse_addresses(ipaddress.IPv4Network(cidr, strict=False) for cidr in cidrs)))


@dataclass(frozen=True)
class Layout:
    """What the network should be. It makes no calls: `arm` only builds ids."""

    arm: Arm
    name: str
    owner: str
    location: str
    settings: spec.AzureNetwork
    ssh_cidrs: Sequence[str]
    user_tags: Mapping[str, str]
    # The `port` and `cidrs` of a public JupyterLab.
    jupyter: Json | None = None

    @property
    def subnet_id(self) -> str:
        return self.settings.subnet or self.arm.id(VNET, self.vnet_name) + "/subnets/nodes"

    @property
    def nic_name(self) -> str:
        return f"{self.name}-head-nic"

    @property
    def ip_name(self) -> str:
        return f"{self.name}-head-ip"

    @property
    def vnet_name(self) -> str:
        return f"{self.name}-vnet"

    @property
    def nsg_name(self) -> str:
        return f"{self.name}-nsg"

    @property
    def nat_name(self) -> str:
        return f"{self.name}-nat"

    @property
    def nat_ip_name(self) -> str:
        return f"{self.name}-nat-ip"

    @property
    def common(self) -> Json:
        return {"location": self.location, "tags": tags.make(self.owner, self.user_tags)}

    def parts(self) -> list[Part]:
        settings, own = self.settings, not self.settings.subnet
        nsg, nat, nat_ip = self.nsg_name, self.nat_name, self.nat_ip_name
        # Azure's own default rules let the network talk to itself, and refuse everything else that comes in.
        ssh = {
            "priority": 1000,
            "direction": "Inbound",
            "access": "Allow",
            "protocol": "Tcp",
            "sourceAddressPrefixes": _merged(self.ssh_cidrs),
            "sourcePortRange": "*",
            "destinationAddressPrefix": "*",
            "destinationPortRange": "22",
        }
        jupyter = self.jupyter and {
            **ssh,
            "priority": 1088,
            "sourceAddressPrefixes": _merged(self.jupyter["cidrs"]),
            "destinationPortRange": str(self.jupyter["port"]),
        }
        rules = [{"name": "ssh", "properties": ssh}, {"name": "jupyter", "properties": jupyter}]
        subnet = {
            "addressPrefix": settings.range,
            "defaultOutboundAccess": False,
            "networkSecurityGroup": {"id": self.arm.id(NSG, nsg)},
            "natGateway": {"id": self.arm.id(NAT, nat)} if settings.has_nat else None,
        }
        vnet = {
            "addressSpace": {"addressPrefixes": [settings.range]},
            "subnets": [{"name": "nodes", "properties": subnet}],
        }
        standard = {"sku": {"name": "Standard"}}
        address = {**standard, "properties": {"publicIPAllocationMethod": "Static"}}
        gateway = {**standard, "properties": {"publicIpAddresses": [{"id": self.arm.id(IP, nat_ip)}]}}
        public = settings.has_public_ip
        nic = nic_body(
            self.subnet_id,
            self.arm.id(IP, self.ip_name) if public else None,
            self.arm.id(NSG, nsg) if public and not own else None,
        )
        wanted: list[tuple[Kind, str, Json, bool, int]] = [
            (NSG, nsg, {"properties": {"securityRules": rules}}, own or public, 0),
            (IP, self.ip_name, address, public, 0),
            (IP, nat_ip, address, settings.has_nat, 0),
            (NAT, nat, gateway, settings.has_nat, 1),
            (VNET, self.vnet_name, {"properties": vnet}, own, 2),
            (NIC, self.nic_name, nic, True, 3),
        ]
        return [Part(kind, key, {**self.common, **body} if on else None, tier) for kind, key, body, on, tier in wanted]


class NetworkState:
    """The network as it is, read in one round of calls, beside what it should be."""

    def __init__(self, layout: Layout) -> None:
        self.layout, self.arm = layout, layout.arm
        parts = layout.parts()
        self.group, self.cidr, found = calls.together(
            self.arm.get_group, self._cidr, lambda: calls.each(lambda part: self.arm.get(part.kind, part.name), parts)
        )
        self.found: list[tuple[Part, Json | None]] = []
        for part, have in zip(parts, found):
            if part.body or (have and tags.owned(have.get("tags"), layout.owner)):
                claim(part.kind, have, layout.owner, layout.location)
                self.found.append((part, have))
        self.nic = self._have(NIC)
        self._refuse_moves()

    def _have(self, kind: Kind) -> Json | None:
        return next((have for part, have in self.found if part.kind is kind), None)

    def _cidr(self) -> str:
        layout, subnet_id = self.layout, self.layout.settings.subnet
        if not subnet_id:
            return layout.settings.range
        subnet = self.arm.get_by_id(SUBNET, subnet_id)
        if not subnet:
            raise refuse("network.subnet", subnet_id, "There is no such subnet: check the id")
        return str(dig(subnet, "properties", "addressPrefix") or dig(subnet, "properties", "addressPrefixes", 0))

    def _refuse_moves(self) -> None:
        layout, fix = self.layout, "and Azure cannot change that under running VMs: remove the cluster first"
        subnet = subnet_of(self.nic)
        if subnet and subnet.lower() != layout.subnet_id.lower():
            raise refuse("network.subnet", layout.settings.subnet, f"The cluster is in {subnet}, {fix}")
        ranges = dig(self._have(VNET), "properties", "addressSpace", "addressPrefixes")
        if ranges and not layout.settings.subnet and ranges != [self.cidr]:
            raise refuse("network.cidr", self.cidr, f"The network has {', '.join(ranges)}, {fix}")

    @property
    def exists(self) -> bool:
        return any(have for _, have in self.found)

    @property
    def has_head_address(self) -> bool:
        return any(have for part, have in self.found if part.name == self.layout.ip_name)

    @property
    def new_addresses(self) -> int:
        """How many public addresses are still to be made."""
        return sum(part.kind is IP and not have for part, have in self.found)

    def _group_changes(self) -> list[Change]:
        if self.group and not tags.owned(self.group.get("tags"), self.layout.owner):
            return []
        return wire.changes(f"resource group {self.arm.group}", self.group, self.layout.common)

    def changes(self) -> list[Change]:
        found = self._group_changes()
        for part, have in self.found:
            found += wire.changes(str(part), have, part.body) if part.body else [Change(str(part), "", "present", None)]
        return found

    def make_group(self) -> None:
        if self._group_changes():
            location = self.group["location"] if self.group else self.layout.location
            group_tags = {**(dig(self.group, "tags") or {}), **self.layout.common["tags"]}
            self.group = {"location": location, "tags": group_tags}
            self.arm.put_group(self.group)

    def apply(self) -> None:
        self.make_group()
        writes = [(part, have) for part, have in self.found if part.body and wire.changes("", have, part.body)]
        for tier in sorted({part.tier for part, _ in writes}):
            calls.each(
                lambda write: self.arm.put(write[0].kind, write[0].name, wire.merged(write[1], write[0].body)),
                [write for write in writes if write[0].tier == tier],
            )
        for part, _ in reversed(self.found):
            if part.body is None:
                self.arm.delete(part.kind, part.name)
        if not self.nic:
            self.nic = self.arm.get(NIC, self.layout.nic_name)
