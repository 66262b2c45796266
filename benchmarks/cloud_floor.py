"""The floor on a cloud: every VM requested at once, from the same image, with `ray start` as its boot script."""

from __future__ import annotations

import base64
import secrets
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from lab import USER
from lab.clouds import control
from lab.clouds.aws import catalog

from . import contenders, poller, ray_commands, ray_up_clouds
from .cases import Case
from .trial import Trial

_HEAD = "10.200.0.100"


class Account(NamedTuple):
    """An account that has its network. `create` takes a VM's name, its boot script, and whether it is the head."""

    head_address: str
    create: Callable[[str, str, bool], object]


def _encoded(script: str) -> str:
    return base64.b64encode(script.encode()).decode()


def _azure() -> Account:
    cloud, ready = control.connect(), ray_up_clouds.azure()

    def put(path: str, **body: Any) -> dict[str, str]:
        made = cloud.call("PUT", f"/resourceGroups/bench/providers/Microsoft.{path}", {"location": "westus2", **body})
        return {"id": made["id"]}

    def create(name: str, script: str, is_head: bool) -> None:
        fixed = {"privateIPAllocationMethod": "Static", "privateIPAddress": _HEAD} if is_head else {}
        address = {"name": "ip", "properties": {"subnet": {"id": ready["subnet"]}, **fixed}}
        interface = put(f"Network/networkInterfaces/{name}", properties={"ipConfigurations": [address]})
        system = {"computerName": name, "customData": _encoded(script)}
        own = {"osProfile": ready["common"]["osProfile"] | system, "networkProfile": {"networkInterfaces": [interface]}}
        put(f"Compute/virtualMachines/{name}", properties=ready["common"] | own)

    return Account(_HEAD, create)


def _gcp() -> Account:
    cloud, ready = control.connect(), ray_up_clouds.gcp()

    def create(name: str, script: str, is_head: bool) -> None:
        interface = ready["interface"] | ({"networkIP": _HEAD} if is_head else {})
        own = {"networkInterfaces": [interface], "metadata": {"items": [{"key": "startup-script", "value": script}]}}
        cloud.call("POST", "zones/us-central1-a/instances", {**ready["common"], **own, "name": name})

    return Account(_HEAD, create)


def _aws() -> Account:
    cloud = control.connect()
    image = cloud.call("POST", "ssm/GetParameter", {"Name": catalog.UBUNTU})["Parameter"]["Value"]
    # Not every zone has the size.
    zone = {"Name": "availability-zone", "Values": ["us-east-1a"]}
    subnet = cloud.call("POST", "ec2/DescribeSubnets", {"Filters": [zone]})["Subnets"][0]
    head = subnet["CidrBlock"].rpartition(".")[0] + ".100"
    named = {"GroupName": "bench", "Description": "bench", "VpcId": subnet["VpcId"]}
    group = cloud.call("POST", "ec2/CreateSecurityGroup", named)["GroupId"]
    rule = {"IpProtocol": "-1", "IpRanges": [{"CidrIp": subnet["CidrBlock"]}]}
    cloud.call("POST", "ec2/AuthorizeSecurityGroupIngress", {"GroupId": group, "IpPermissions": [rule]})

    def create(_: str, script: str, is_head: bool) -> None:
        body = {"ImageId": image, "InstanceType": "m7i-flex.large", "UserData": _encoded(script)}
        body.update({"PrivateIpAddress": head} if is_head else {}, SubnetId=subnet["SubnetId"], MinCount=1, MaxCount=1)
        cloud.call("POST", "ec2/RunInstances", {**body, "SecurityGroupIds": [group]})

    return Account(head, create)


def launch(case: Case, trial: Trial) -> dict[str, float]:
    account, token = {"azure": _azure, "gcp": _gcp, "aws": _aws}[case.cloud](), secrets.token_hex(32)

    def create(number: int) -> None:
        lines = contenders.floor_script(case.baked, account.head_address, not number, token)
        account.create(f"node{number}", f"#!/bin/bash -e\nexport HOME=/home/{USER}\n{lines}", not number)

    clock = trial.start("true")
    with ThreadPoolExecutor(1 + case.workers) as pool:
        list(pool.map(create, range(1 + case.workers)))
    joined = poller.await_nodes(
        clock, 1 + case.workers, lambda: poller.pid_at({account.head_address}), ray_commands.TOKEN_PATH
    )
    return {"alive_s": max(joined.values()) - clock.started}
