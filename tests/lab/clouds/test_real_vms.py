"""A stand-in's VMs as real hosts: tests/lab/run --cloud azure (or aws, or gcp) -- pytest tests/lab/clouds"""

import base64
import json
import os
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from benchmarks import laptop
from lab import BRIDGE_ADDRESS, LAPTOP_ADDRESS, MIRROR_URL, api
from lab.clouds.aws.catalog import UBUNTU
from lab.clouds.control import connect

pytestmark = pytest.mark.skipif(not os.environ.get("LAB_CLOUD"), reason="needs tests/lab/run --cloud")
SCRIPT = (
    "#!/usr/bin/env python3\nimport sys\nprint(sys.version_info[:2], file=open('/root/booted', 'a'))\nprint('hello')\n"
)
cloud = connect()


class OnAws:
    token = "$(curl -sX PUT -H X-aws-ec2-metadata-token-ttl-seconds:9 $LAB_METADATA_URL/latest/api/token)"
    question = f"-H X-aws-ec2-metadata-token:{token} $LAB_METADATA_URL/latest/meta-data/spot/instance-action || true"
    notice = question, "terminate"
    boots_that_run_the_script = 1
    login, worker_host_name = "ubuntu", "ip-10-0-1-10"

    def ec2(self, action, **params):
        return cloud.call("POST", f"ec2/{action}", params)

    def network(self):
        vpc = self.vpc = {"VpcId": self.ec2("CreateVpc", CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"]}
        self.public, self.private = (
            self.ec2("CreateSubnet", **vpc, CidrBlock=cidr, AvailabilityZone="us-east-1a")["Subnet"]["SubnetId"]
            for cidr in ("10.0.0.0/24", "10.0.1.0/24")
        )
        gateway = self.ec2("CreateInternetGateway")["InternetGateway"]["InternetGatewayId"]
        self.ec2("AttachInternetGateway", **vpc, InternetGatewayId=gateway)
        self.route(self.public, GatewayId=gateway)
        self.group = self.ec2("CreateSecurityGroup", **vpc, GroupName="nodes", Description="Nodes")["GroupId"]
        self.allowed = set()
        self.admit(UserIdGroupPairs=[{"GroupId": self.group}])
        self.ec2("ImportKeyPair", KeyName="lab", PublicKeyMaterial=base64.b64encode(public_key().encode()).decode())

    def route(self, subnet, **target):
        table = self.ec2("CreateRouteTable", **self.vpc)["RouteTable"]["RouteTableId"]
        self.ec2("CreateRoute", RouteTableId=table, DestinationCidrBlock="0.0.0.0/0", **target)
        self.ec2("AssociateRouteTable", RouteTableId=table, SubnetId=subnet)

    def admit(self, **source):
        rule = {"IpProtocol": "tcp", "FromPort": 22, "ToPort": 22, **source}
        self.ec2("AuthorizeSecurityGroupIngress", GroupId=self.group, IpPermissions=[rule])

    def allow_ssh(self, source):
        if source not in self.allowed:
            self.allowed.add(source)
            self.admit(IpRanges=[{"CidrIp": source}])

    def add_nat(self):
        nat = self.ec2(
            "CreateNatGateway", SubnetId=self.public, AllocationId=self.ec2("AllocateAddress")["AllocationId"]
        )
        self.route(self.private, NatGatewayId=nat["NatGateway"]["NatGatewayId"])

    def vm(self, name, key, public, old):
        parameter = UBUNTU.replace("24.04", "22.04").replace("gp3", "gp2") if old else UBUNTU
        place = {"SubnetId": self.public} if public else {"SubnetId": self.private, "PrivateIpAddress": "10.0.1.10"}
        self.ec2(
            "RunInstances",
            **{"ImageId": f"resolve:ssm:{parameter}", "InstanceType": "m5.large", "MinCount": 1, "MaxCount": 1},
            KeyName="lab",
            UserData=base64.b64encode(SCRIPT.encode()).decode(),
            MetadataOptions={"HttpTokens": "required"},
            InstanceMarketOptions={"MarketType": "spot"},
            NetworkInterfaces=[{"DeviceIndex": 0, "Groups": [self.group], "AssociatePublicIpAddress": public, **place}],
            TagSpecifications=[{"ResourceType": "instance", "Tags": [{"Key": "Name", "Value": name}]}],
        )
        until(lambda: vm(name)["state"] == "running")

    def restart(self, name):
        self.ec2("RebootInstances", InstanceIds=[name])
        until(lambda: vm(name)["state"] == "running")


class OnAzure:
    login, worker_host_name = "ray", "worker"
    group = "/resourceGroups/rg"
    notice = "-H Metadata:true $LAB_METADATA_URL/metadata/scheduledevents?api-version=2020-07-01", '["worker"]'
    boots_that_run_the_script = 1

    def put(self, path, properties, **top):
        body = {"properties": properties, **top, **({} if "/subnets/" in path else {"location": "westus2"})}
        return {"id": cloud.call("PUT", f"{self.group}/providers/Microsoft.{path}", body)["id"]}

    def address(self, name):
        return self.put(f"Network/publicIPAddresses/{name}", {"publicIPAllocationMethod": "Static"})

    def network(self):
        cloud.call("PUT", self.group, {"location": "westus2"})
        self.put("Network/virtualNetworks/net", {"addressSpace": {"addressPrefixes": ["10.0.0.0/16"]}})
        self.subnet = {"addressPrefix": "10.0.0.0/24", "networkSecurityGroup": self.allow_ssh("192.0.2.0/24")}
        self.nodes = self.put("Network/virtualNetworks/net/subnets/nodes", self.subnet)

    def allow_ssh(self, source):
        rule = {"protocol": "Tcp", "access": "Allow", "direction": "Inbound", "priority": 100}
        rule.update(
            sourceAddressPrefix=source, sourcePortRange="*", destinationAddressPrefix="*", destinationPortRange="22"
        )
        return self.put("Network/networkSecurityGroups/nsg", {"securityRules": [{"name": "ssh", "properties": rule}]})

    def add_nat(self):
        gateway = self.put(
            "Network/natGateways/nat", {"publicIpAddresses": [self.address("nat")]}, sku={"name": "Standard"}
        )
        self.put("Network/virtualNetworks/net/subnets/nodes", {**self.subnet, "natGateway": gateway})

    def vm(self, name, key, public, old):
        address = {"subnet": self.nodes}
        address.update({"publicIPAddress": self.address(name)} if public else {})
        nic = self.put(
            f"Network/networkInterfaces/{name}", {"ipConfigurations": [{"name": "ip", "properties": address}]}
        )
        offer = ("0001-com-ubuntu-server-jammy", "22_04-lts-gen2") if old else ("ubuntu-24_04-lts", "server")
        image = dict(zip(("publisher", "offer", "sku", "version"), ("Canonical", *offer, "latest")))
        login = {"ssh": {"publicKeys": [{"path": "/home/ray/.ssh/authorized_keys", "keyData": key}]}}
        system = {"computerName": name, "adminUsername": "ray", "linuxConfiguration": login}
        body = {
            "priority": "Spot",
            "evictionPolicy": "Delete",
            "hardwareProfile": {"vmSize": "Standard_D2s_v3"},
            "storageProfile": {"imageReference": image, "osDisk": {"createOption": "FromImage"}},
            "osProfile": {**system, "customData": base64.b64encode(SCRIPT.encode()).decode()},
            "networkProfile": {"networkInterfaces": [{**nic, "properties": {"deleteOption": "Delete"}}]},
        }
        self.put(f"Compute/virtualMachines/{name}", body)

    def restart(self, name):
        cloud.call("POST", f"{self.group}/providers/Microsoft.Compute/virtualMachines/{name}/restart")


class OnGcp:
    login, worker_host_name = "ray", "worker"
    zone, region = "zones/us-central1-a", "regions/us-central1"
    notice = "-H Metadata-Flavor:Google $LAB_METADATA_URL/computeMetadata/v1/instance/preempted", "TRUE"
    boots_that_run_the_script = 2

    def network(self):
        cloud.call("POST", "global/networks", {"name": "net", "autoCreateSubnetworks": True})
        for name, more in (("ssh", {"sourceRanges": ["192.0.2.0/24"]}), ("inside", {"sourceTags": ["node"]})):
            rule = {"name": name, "network": "global/networks/net", "allowed": [{"IPProtocol": "tcp", "ports": ["22"]}]}
            cloud.call("POST", "global/firewalls", {**rule, **more})

    def allow_ssh(self, source):
        cloud.call("PATCH", "global/firewalls/ssh", {"sourceRanges": [source]})

    def add_nat(self):
        nat = {
            "name": "nat",
            "natIpAllocateOption": "AUTO_ONLY",
            "sourceSubnetworkIpRangesToNat": "ALL_SUBNETWORKS_ALL_IP_RANGES",
        }
        cloud.call("POST", f"{self.region}/routers", {"name": "nat", "network": "global/networks/net", "nats": [nat]})

    def vm(self, name, key, public, old):
        image = f"projects/ubuntu-os-cloud/global/images/family/ubuntu-{'2204-lts' if old else '2404-lts-amd64'}"
        body = {
            "name": name,
            "machineType": f"{self.zone}/machineTypes/n1-standard-2",
            "scheduling": {"provisioningModel": "SPOT", "instanceTerminationAction": "DELETE"},
            "tags": {"items": ["node"]},
            "disks": [{"boot": True, "autoDelete": True, "initializeParams": {"sourceImage": image}}],
            "networkInterfaces": [{"network": "global/networks/net", "accessConfigs": [{}] * public}],
            "metadata": {
                "items": [{"key": "ssh-keys", "value": f"ray:{key}"}, {"key": "startup-script", "value": SCRIPT}]
            },
        }
        cloud.call("POST", f"{self.zone}/instances", body)

    def restart(self, name):
        cloud.call("POST", f"{self.zone}/instances/{name}/reset")


def public_key():
    return Path(f"{os.environ['LAB_SSH_KEY']}.pub").read_text().strip()


@pytest.fixture(scope="module")
def site():
    """A public head on a new image, and a private worker on an old one."""
    site = {"aws": OnAws, "azure": OnAzure, "gcp": OnGcp}[os.environ["LAB_CLOUD"]]()
    site.network()
    with ThreadPoolExecutor() as pool:
        list(pool.map(site.vm, ["head", "worker"], [public_key()] * 2, [True, False], [False, True]))
    return site


def vm(name):
    return [each for each in cloud.vms() if each["name"] == name][-1]


def until(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return result


def answers(address):
    try:
        socket.create_connection((address, 22), timeout=1).close()
    except OSError:
        return False
    return True


def host_key(name):
    return " ".join(until(lambda: cloud.console(name).partition("BEGIN SSH HOST KEY KEYS-----\n")[2]).split()[:2])


def boots(name):
    return api.execute(name, "cat /root/booted", check=False).stdout.splitlines()


def reaches_mirror(name):
    return api.execute(name, f"curl -sm 1 {MIRROR_URL}/simple/", check=False).returncode == 0


def test_boot_scripts_run_on_the_images_python(site):
    assert (until(lambda: boots("head")), until(lambda: boots("worker"))) == (["(3, 11)"], ["(3, 9)"])
    assert until(lambda: "hello" in cloud.console("worker"))


def test_the_controller_gets_in_only_by_the_public_address_and_the_rules(site, tmp_path):
    head, worker = vm("head"), vm("worker")
    assert not answers(head["public_address"])
    site.allow_ssh(f"{BRIDGE_ADDRESS}/32")
    assert answers(head["public_address"]) and not answers(head["address"]) and not answers(worker["address"])
    (tmp_path / "known").write_text(
        f"{head['public_address']} {host_key('head')}\n{worker['address']} {host_key('worker')}\n"
    )
    options = f"User {site.login}\nIdentityFile {os.environ['LAB_SSH_KEY']}\n"
    options += f"UserKnownHostsFile {tmp_path}/known\nBatchMode yes\n"
    (tmp_path / "config").write_text(options)
    command = ["ssh", "-F", tmp_path / "config", "-J", head["public_address"], worker["address"], "sudo hostname"]
    assert subprocess.check_output(command, text=True).splitlines()[-1] == site.worker_host_name


def test_a_peered_controller_reaches_private_addresses(site):
    site.allow_ssh(f"{BRIDGE_ADDRESS}/32")
    cloud.configure(peered=True)
    assert answers(vm("worker")["address"])
    cloud.configure(peered=False)


def test_a_laptop_behind_a_slow_link_gets_in_only_by_the_public_address_and_the_rules(site):
    def lets_in(address):
        scan = [*laptop.ENTER, "ssh-keyscan", "-T", "2", "-t", "ed25519", address]
        return "ssh-ed25519" in subprocess.run(scan, capture_output=True, text=True).stdout

    head = vm("head")
    until(lambda: host_key("head"))
    laptop.plug_in(round_trip_ms=50)
    assert not lets_in(head["public_address"])
    site.allow_ssh(f"{LAPTOP_ADDRESS}/32")
    assert until(lambda: lets_in(head["public_address"]))
    assert not lets_in(head["address"])


def test_a_private_vm_needs_nat_to_reach_the_mirrors(site):
    assert reaches_mirror("head") and not reaches_mirror("worker")
    site.add_nat()
    assert reaches_mirror("worker")


def test_a_restart_keeps_the_disk(site):
    until(lambda: host_key("head") and boots("head"))
    site.restart("head")
    until(lambda: host_key("head") and len(boots("head")) == site.boots_that_run_the_script)


def test_an_evicted_vm_gets_notice_and_its_successor_its_address_and_a_new_key(site):
    address, key = vm("worker")["address"], host_key("worker")
    question, notice = site.notice

    def noticed():
        return notice in api.execute("worker", f". /etc/environment; curl -sf {question}").stdout

    assert not noticed()
    subprocess.run(["labctl", "evict", "worker"], check=True)
    assert noticed()
    subprocess.run(["labctl", "evict", "worker", "notice=0"], check=True)
    assert [each["name"] for each in json.loads(subprocess.check_output(["labctl", "list"])) if each["spot"]] == [
        "head"
    ]
    site.vm("worker", public_key(), False, False)
    assert vm("worker")["address"] == address and host_key("worker") != key
