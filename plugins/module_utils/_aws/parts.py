"""The kinds of EC2's resources that a cluster has besides its VMs: how each is listed, made and deleted."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from .._cloud.data import Json
from . import tagging
from .client import Client, eventually
from .errors import ignoring


class Kind(NamedTuple):
    # What messages call it, and what TagSpecifications do.
    title: str
    tagged_as: str
    # The field of its id, and the key of the list that describes it.
    id: str
    plural: str
    describe: str
    create: str
    delete: str


VPC = Kind("VPC", "vpc", "VpcId", "Vpcs", "ec2:DescribeVpcs", "ec2:CreateVpc", "ec2:DeleteVpc")
SUBNET = Kind("subnet", "subnet", "SubnetId", "Subnets", "ec2:DescribeSubnets", "ec2:CreateSubnet", "ec2:DeleteSubnet")
GROUP = Kind(
    *("security group", "security-group", "GroupId", "SecurityGroups"),
    *("ec2:DescribeSecurityGroups", "ec2:CreateSecurityGroup", "ec2:DeleteSecurityGroup"),
)
GATEWAY = Kind(
    *("internet gateway", "internet-gateway", "InternetGatewayId", "InternetGateways"),
    *("ec2:DescribeInternetGateways", "ec2:CreateInternetGateway", "ec2:DeleteInternetGateway"),
)
ROUTES = Kind(
    *("route table", "route-table", "RouteTableId", "RouteTables"),
    *("ec2:DescribeRouteTables", "ec2:CreateRouteTable", "ec2:DeleteRouteTable"),
)
NAT = Kind(
    *("NAT gateway", "natgateway", "NatGatewayId", "NatGateways"),
    *("ec2:DescribeNatGateways", "ec2:CreateNatGateway", "ec2:DeleteNatGateway"),
)
ADDRESS = Kind(
    *("public address", "elastic-ip", "AllocationId", "Addresses"),
    *("ec2:DescribeAddresses", "ec2:AllocateAddress", "ec2:ReleaseAddress"),
)
TEMPLATE = Kind(
    *("launch template", "launch-template", "LaunchTemplateId", "LaunchTemplates"),
    *("ec2:DescribeLaunchTemplates", "ec2:CreateLaunchTemplate", "ec2:DeleteLaunchTemplate"),
)
# These two come and go with their VMs, unless somebody detaches one.
DISK = Kind("disk", "volume", "VolumeId", "Volumes", "ec2:DescribeVolumes", "", "ec2:DeleteVolume")
INTERFACE = Kind(
    *("network interface", "network-interface", "NetworkInterfaceId", "NetworkInterfaces"),
    *("ec2:DescribeNetworkInterfaces", "", "ec2:DeleteNetworkInterface"),
)


def turn_name(owner: str) -> str:
    """Of the launch template that is a run's turn, and no part of the cluster."""
    return f"rayfleet/{owner}/turn"


def listing(client: Client, kind: Kind) -> list[Json]:
    """Ours, in the order of their ids. A NAT gateway stays listed for a while after it has ended."""
    found = [
        each
        for each in client.owned(kind.describe, kind.plural)
        if each.get("State") not in ("deleted", "failed") and each.get("LaunchTemplateName") != turn_name(client.owner)
    ]
    return sorted(found, key=lambda each: each[kind.id])


def named(kind: Kind, part: Json) -> str:
    return f"{kind.title} {part.get('LaunchTemplateName') or tagging.of(part).get('Name') or part[kind.id]}"


def is_main(table: Json) -> bool:
    """A VPC's main route table comes and goes with it."""
    return any(association.get("Main") for association in table.get("Associations", []))


def create(client: Client, kind: Kind, name: str, tags: Mapping[str, str], **params: Any) -> Json:
    """Most of these calls take no token, so the tags go with the call: `down` then finds even one made twice."""
    params["TagSpecifications"] = tagging.on({**tags, "Name": name}, kind.tagged_as)
    answer = eventually(lambda: client.write(f"create the {kind.title} {name}", kind.create, **params))
    made: Json = answer.get(kind.plural[:-1], answer)
    client.made.add(made[kind.id])
    return {**made, "Tags": params["TagSpecifications"][0]["Tags"]}


def delete(client: Client, kind: Kind, part: Json) -> None:
    """One that is gone already is no error."""
    doing, own = f"delete the {named(kind, part)}", {kind.id: part[kind.id]}
    for attachment in part.get("Attachments", []) if kind is GATEWAY else ():
        with ignoring("missing", "Gateway.NotAttached"):
            client.write(doing, "ec2:DetachInternetGateway", **own, VpcId=attachment["VpcId"])
    with ignoring("missing"):
        client.write(doing, kind.delete, **own)
    client.made.discard(part[kind.id])
