"""Microsoft.Network: virtual networks, subnets, security groups, NAT gateways, public addresses and interfaces."""

import ipaddress
import itertools
import re
import time
import uuid

from ... import BRIDGE_ADDRESS
from ..base import dig
from ..machines import PUBLIC_RANGE, AddressPool, Exposure, Rule
from ..web import ApiError
from .arm import Kind, parent_of, required


def same(one, other):
    return bool(one) and one.lower() == (other or "").lower()


def referring(kind, path, record):
    return [{"id": each["id"]} for each in kind.records.values() if same(dig(each, path), record["id"])]


def with_properties(record, **extra):
    """A view of `record` with the computed properties that are not empty."""
    return {**record, "properties": {**record["properties"], **{key: value for key, value in extra.items() if value}}}


def _cidr(text, owner):
    try:
        return ipaddress.ip_network(text)
    except ValueError:
        message = f"The address prefix {text} in resource {owner['id']} has an invalid CIDR notation."
        raise ApiError(400, "InvalidCIDRNotation", message) from None


def _in_use(code, record, users):
    if users:
        raise ApiError(400, code, f"{record['id']} is in use by {users[0]['id']} and cannot be deleted.")


def primary_configuration(nic):
    return nic["properties"]["ipConfigurations"][0]


class VirtualNetworks(Kind):
    type = "Microsoft.Network/virtualNetworks"
    model = "network.VirtualNetwork"
    names = r"[a-z0-9][\w.-]{0,62}\w"

    def check(self, new, old, request):
        subnets = self.cloud.subnets
        for prefix in required(new, "properties.addressSpace.addressPrefixes"):
            _cidr(prefix, new)
        existing = subnets.under(new["id"])
        listed = new["properties"].get("subnets")
        if listed is None:
            for subnet in existing:
                subnets.check_range(subnet, new, existing)
            return
        wanted = [subnets.build(f"{new['id']}/subnets/{required(body, 'name')}", body) for body in listed]
        for subnet in wanted:
            subnets.check_in(subnet, subnets.find(subnet["id"]), request, new, wanted)
        for subnet in existing:
            if not any(same(subnet["id"], kept["id"]) for kept in wanted):
                subnets.check_delete(subnet)
        new["properties"]["subnets"] = wanted

    def apply(self, new, old, operation):
        subnets, wanted = self.cloud.subnets, new["properties"].pop("subnets", None)
        for subnet in subnets.under(new["id"]) if wanted is not None else ():
            if not any(same(subnet["id"], kept["id"]) for kept in wanted):
                subnets.remove(subnet)
        for subnet in wanted or ():
            subnets.apply(subnets.save(subnet), None, operation)

    def view(self, record, request=None):
        subnets = [self.cloud.subnets.view(subnet) for subnet in self.cloud.subnets.under(record["id"])]
        return {**record, "properties": {**record["properties"], "subnets": subnets, "virtualNetworkPeerings": []}}

    def check_delete(self, record):
        for subnet in self.cloud.subnets.under(record["id"]):
            self.cloud.subnets.check_delete(subnet)

    def release(self, record):
        for subnet in self.cloud.subnets.under(record["id"]):
            self.cloud.subnets.remove(subnet)

    def get_checkipaddressavailability(self, record, request):
        address = request.query["ipAddress"]
        for subnet in self.cloud.subnets.under(record["id"]):
            pool = self.cloud.subnets.pool(subnet)
            if ipaddress.ip_address(address) in pool.network:
                if address in pool and not pool.owner(address):
                    return {"available": True, "isPlatformReserved": False}
                free = [str(ipaddress.ip_address(n)) for n in pool.usable if n not in pool.owners][:5]
                return {"available": False, "isPlatformReserved": address not in pool, "availableIPAddresses": free}
        raise ApiError(400, "PrivateIPAddressNotInAnySubnet", f"{address} does not belong to any subnet.")


class Subnets(Kind):
    type = "Microsoft.Network/virtualNetworks/subnets"
    model = "network.Subnet"
    child = True

    def __init__(self, cloud):
        super().__init__(cloud)
        self._pools = {}

    @staticmethod
    def prefix(subnet):
        return dig(subnet, "properties.addressPrefixes", [None])[0] or required(subnet, "properties.addressPrefix")

    def pool(self, subnet):
        return self._pools[subnet["id"].lower()]

    def check(self, new, old, request):
        network = self.cloud.find(parent_of(new["id"]))
        self.check_in(new, old, request, network, self.under(network["id"]))

    def check_in(self, new, old, request, network, siblings):
        self.check_range(new, network, siblings)
        if old and self.prefix(old) != self.prefix(new) and self.pool(old).owners:
            raise ApiError(400, "InUseSubnetCannotBeUpdated", f"Subnet {new['name']} is in use and cannot be updated.")
        for key, kind in (("networkSecurityGroup", self.cloud.security_groups), ("natGateway", self.cloud.gateways)):
            if key in new["properties"]:
                target = kind.linked(dig(new, f"properties.{key}.id"), {**network, "id": new["id"]}, request)
                new["properties"][key] = {"id": target["id"]}
        new["properties"].setdefault("defaultOutboundAccess", dig(old, "properties.defaultOutboundAccess", False))

    def check_range(self, subnet, network, siblings):
        cidr = _cidr(self.prefix(subnet), subnet)
        what = f"Subnet '{subnet['name']}' is not valid in virtual network '{network['name']}'"
        space = [ipaddress.ip_network(prefix) for prefix in network["properties"]["addressSpace"]["addressPrefixes"]]
        if cidr.prefixlen > 29 or not any(cidr.subnet_of(prefix) for prefix in space):
            raise ApiError(400, "NetcfgSubnetRangeOutsideVnet", f"{what}: its range is too small or outside it.")
        for other in siblings:
            if not same(other["id"], subnet["id"]) and cidr.overlaps(_cidr(self.prefix(other), other)):
                raise ApiError(400, "NetcfgSubnetRangesOverlap", f"{what}: its range overlaps with another's.")

    def apply(self, new, old, operation):
        pool = self._pools.get(new["id"].lower())
        if not pool or not pool.owners:
            self._pools[new["id"].lower()] = AddressPool(self.prefix(new), 4, 1)

    def _users(self, record):
        return [{"id": owner} for owner in self.pool(record).owners.values()]

    def view(self, record, request=None):
        return with_properties(record, ipConfigurations=self._users(record))

    def check_delete(self, record):
        _in_use("InUseSubnetCannotBeDeleted", record, self._users(record) or self.cloud.scale_sets.using(record))


def _plural(rule, name, plural):
    return rule.get(plural) or ([rule[name]] if rule.get(name) else [])


class SecurityGroups(Kind):
    type = "Microsoft.Network/networkSecurityGroups"
    model = "network.NetworkSecurityGroup"
    _TAGS = ("*", "internet", "virtualnetwork", "azureloadbalancer", "azurecloud")

    def check(self, new, old, request):
        new["properties"]["resourceGuid"] = old["properties"]["resourceGuid"] if old else str(uuid.uuid4())
        taken = {}
        for rule in new["properties"].setdefault("securityRules", []):
            rule.update(id=f"{new['id']}/securityRules/{required(rule, 'name')}", type=f"{self.type}/securityRules")
            for name in ("protocol", "access", "direction", "priority"):
                required(rule, f"properties.{name}")
            body = rule["properties"]
            if not 100 <= body["priority"] <= 4096:
                message = f"Security rule has invalid Priority. Value provided: {body['priority']} Allowed range"
                raise ApiError(400, "SecurityRuleInvalidPriority", f"{message} 100-4096.")
            if (other := taken.setdefault((body["direction"], body["priority"]), rule)) is not rule:
                message = f"Security rule {rule['name']} conflicts with rule {other['name']}."
                raise ApiError(400, "SecurityRuleConflict", f"{message} Rules cannot have the same Priority.")
            for side in ("source", "destination"):
                self._check_side(rule, side)
            body["provisioningState"] = "Succeeded"

    def _check_side(self, rule, side):
        body = rule["properties"]
        for one, many in (("AddressPrefix", "AddressPrefixes"), ("PortRange", "PortRanges")):
            if bool(body.get(side + one)) == bool(body.setdefault(side + many, [])):
                message = f"Security rule {rule['id']} must specify exactly one of {side}{one} and {side}{many}."
                raise ApiError(400, "SecurityRuleParametersMissing", message)
        for prefix in _plural(body, f"{side}AddressPrefix", f"{side}AddressPrefixes"):
            try:
                if not (prefix.lower() in self._TAGS and prefix == body.get(f"{side}AddressPrefix")):
                    ipaddress.ip_network(prefix, strict=False)
            except ValueError:
                message = f"Security rule {rule['id']} has invalid Address prefix. Value provided: {prefix}"
                raise ApiError(400, "SecurityRuleInvalidAddressPrefix", message) from None
        ranges = [ipaddress.ip_network(prefix, strict=False) for prefix in body[f"{side}AddressPrefixes"]]
        for one, other in itertools.combinations(ranges, 2):
            if one.overlaps(other):
                message = f"Security rule {rule['id']} contains overlapping subnets: {one} and {other}."
                raise ApiError(400, "OverlappingSubnetsNotPermittedInSecurityRule", message)
        for ports in _plural(body, f"{side}PortRange", f"{side}PortRanges"):
            if not re.fullmatch(r"\*|\d+(-\d+)?", ports) or any(int(n) > 65535 for n in re.findall(r"\d+", ports)):
                message = f"Security rule has invalid Port range. Value provided: {ports}."
                raise ApiError(400, "SecurityRuleInvalidPortRange", message)

    def _users(self, record):
        path = "properties.networkSecurityGroup.id"
        return referring(self.cloud.subnets, path, record), referring(self.cloud.nics, path, record)

    def view(self, record, request=None):
        subnets, nics = self._users(record)
        return with_properties(record, subnets=subnets, networkInterfaces=nics)

    def check_delete(self, record):
        subnets, nics = self._users(record)
        users = subnets or nics or self.cloud.scale_sets.using(record)
        _in_use("InUseNetworkSecurityGroupCannotBeDeleted", record, users)

    def inbound(self, record, address, space):
        """The group's inbound rules for one address, followed by Azure's default rules."""
        everywhere = ipaddress.ip_network("0.0.0.0/0")
        outside = [everywhere]
        for inside in map(ipaddress.ip_network, space):
            outside = [p for n in outside for p in (n.address_exclude(inside) if inside.subnet_of(n) else [n])]
        tags = {"*": [everywhere], "internet": outside, "virtualnetwork": list(map(ipaddress.ip_network, space))}

        def networks(body, side):
            for prefix in _plural(body, f"{side}AddressPrefix", f"{side}AddressPrefixes"):
                is_tag = prefix.lower() in self._TAGS
                yield from tags.get(prefix.lower(), []) if is_tag else [ipaddress.ip_network(prefix, strict=False)]

        rules = []
        bodies = [rule["properties"] for rule in record["properties"]["securityRules"]]
        for body in sorted(bodies, key=lambda body: body["priority"]):
            applies = any(ipaddress.ip_address(address) in network for network in networks(body, "destination"))
            if body["direction"] == "Inbound" and applies:
                ports = _plural(body, "destinationPortRange", "destinationPortRanges")
                sources = tuple(map(str, networks(body, "source")))
                ports = () if "*" in ports else tuple(ports)
                rules.append(Rule(body["access"] == "Allow", sources, body["protocol"].lower(), ports))
        return (*rules, Rule(True, tuple(space)))


class PublicAddresses(Kind):
    type = "Microsoft.Network/publicIPAddresses"
    model = "network.PublicIPAddress"
    immutable = ("zones", "sku.name")

    def used(self, region):
        return sum(record["location"] == region for record in self.records.values())

    def check_quota(self, region, more):
        if more and self.used(region) + more > (limit := self.cloud.quotas["PublicIPAddresses"]):
            message = f"Cannot create more than {limit} public IP addresses for this subscription in this region."
            raise ApiError(400, "PublicIPCountLimitReached", message)

    def check(self, new, old, request):
        if new.setdefault("sku", {}).setdefault("name", "Standard") == "Basic":
            message = "Cannot create more than 0 IPv4 Basic SKU public IP addresses for this subscription."
            raise ApiError(400, "IPv4BasicSkuPublicIpCountLimitReached", message)
        if dig(new, "properties.publicIPAllocationMethod") != "Static":
            message = f"Standard sku publicIp {new['id']} must have AllocationMethod set to Static."
            raise ApiError(400, "StandardAndStandardV2SkuPublicIPAddressesMustBeStatic", message)
        self.check_quota(new["location"], not old)

    def apply(self, new, old, operation):
        new["sku"].setdefault("tier", "Regional")
        state = new["properties"]
        state["ipAddress"] = dig(old, "properties.ipAddress") or self.cloud.public_addresses.take(new["id"])
        state.setdefault("publicIPAddressVersion", "IPv4")
        state.setdefault("idleTimeoutInMinutes", 4)

    def holder(self, record):
        """The id of the IP configuration or NAT gateway that has this address."""
        for gateway in self.cloud.gateways.records.values():
            if any(same(each["id"], record["id"]) for each in dig(gateway, "properties.publicIpAddresses", [])):
                return gateway["id"]
        return self.cloud.nics.public_users.get(record["id"].lower())

    def claim(self, resource_id, owner, holder, request):
        record = self.linked(resource_id, owner, request)
        if (other := self.holder(record)) and not same(other, holder):
            message = f"Resource {holder} is referencing public IP address {resource_id} that is already allocated"
            raise ApiError(400, "PublicIPAddressInUse", f"{message} to resource {other}.")
        return record

    def view(self, record, request=None):
        holder = self.holder(record)
        key = "natGateway" if holder and "/natgateways/" in holder.lower() else "ipConfiguration"
        return with_properties(record, **{key: holder and {"id": holder}})

    def check_delete(self, record):
        holder = self.holder(record)
        _in_use("PublicIPAddressCannotBeDeleted", record, holder and [{"id": holder}])

    def release(self, record):
        self.cloud.public_addresses.release(record["properties"]["ipAddress"])


class NatGateways(Kind):
    type = "Microsoft.Network/natGateways"
    model = "network.NatGateway"
    immutable = ("zones",)

    def check(self, new, old, request):
        required(new, "sku.name")
        new["properties"].setdefault("idleTimeoutInMinutes", 4)
        for reference in dig(new, "properties.publicIpAddresses", []):
            self.cloud.addresses.claim(reference.get("id"), new, new["id"], request)

    def view(self, record, request=None):
        return with_properties(record, subnets=referring(self.cloud.subnets, "properties.natGateway.id", record))

    def check_delete(self, record):
        users = referring(self.cloud.subnets, "properties.natGateway.id", record)
        _in_use("CannotDeleteNatGatewayAssociatedToSubnet", record, users)


class Interfaces(Kind):
    type = "Microsoft.Network/networkInterfaces"
    model = "network.NetworkInterface"

    def __init__(self, cloud):
        super().__init__(cloud)
        self.public_users = {}  # a public address's id: the IP configuration that has it
        self.reserved = {}  # an interface's id: until when a refused VM still holds it

    def check(self, new, old, request):
        if len(required(new, "properties.ipConfigurations")) > 1:
            raise ApiError(400, "NotModelled", "The stand-in has one IP configuration on each interface.")
        configuration = primary_configuration(new)
        configuration["id"] = f"{new['id']}/ipConfigurations/{required(configuration, 'name')}"
        subnet = self.cloud.subnets.linked(required(configuration, "properties.subnet.id"), new, request)
        if group := dig(new, "properties.networkSecurityGroup"):
            self.cloud.security_groups.linked(group.get("id"), new, request)
        body, pool = configuration["properties"], self.cloud.subnets.pool(subnet)
        if "publicIPAddress" in body:
            self.cloud.addresses.claim(body["publicIPAddress"].get("id"), new, configuration["id"], request)
        before = primary_configuration(old)["properties"] if old else {}
        kept = before["privateIPAddress"] if same(dig(before, "subnet.id"), subnet["id"]) else None
        if body.get("privateIPAllocationMethod") != "Static":
            body["privateIPAddress"] = kept
            if not kept:
                self.check_room(subnet, 1)
        elif (address := required(configuration, "properties.privateIPAddress")) != kept:
            what = f"Private static IP address {address}"
            if ipaddress.ip_address(address) not in pool.network:
                raise ApiError(400, "PrivateIPAddressNotInSubnet", f"{what} is not in the range {pool.network}.")
            if address not in pool:
                raise ApiError(400, "PrivateIPAddressInReservedRange", f"{what} falls within the reserved range.")
            if owner := pool.owner(address):
                raise ApiError(400, "PrivateIPAddressIsAllocated", f"{what} is already allocated to {owner}.")

    def check_room(self, subnet, count):
        if (pool := self.cloud.subnets.pool(subnet)).free < count:
            message = f"Subnet {subnet['name']} with address prefix {pool.network} does not have enough capacity"
            raise ApiError(400, "SubnetIsFull", f"{message} for {count} IP addresses.")

    def apply(self, new, old, operation):
        if old:
            self.release(old)
            new["properties"].update({k: v for k, v in old["properties"].items() if k == "virtualMachine"})
        configuration = primary_configuration(new)
        body = configuration["properties"]
        pool = self.cloud.subnets.pool(body["subnet"])
        body["privateIPAddress"] = pool.take(configuration["id"], body.get("privateIPAddress"))
        body.update(primary=True, privateIPAddressVersion="IPv4", provisioningState="Succeeded")
        body.setdefault("privateIPAllocationMethod", "Dynamic")
        new["properties"].setdefault("enableAcceleratedNetworking", False)
        if "publicIPAddress" in body:
            self.public_users[body["publicIPAddress"]["id"].lower()] = configuration["id"]

    def check_delete(self, record):
        if vm := dig(record, "properties.virtualMachine.id"):
            raise ApiError(400, "NicInUse", f"Network Interface {record['id']} is used by existing resource {vm}.")
        if self.reserved.get(record["id"].lower(), 0) > time.time():
            message = "Nic(s) in request is reserved for another Virtual Machine for 180 seconds."
            raise ApiError(400, "NicReservedForAnotherVm", message)

    def release(self, record):
        body = primary_configuration(record)["properties"]
        self.cloud.subnets.pool(body["subnet"]).release(body["privateIPAddress"])
        self.public_users.pop(dig(body, "publicIPAddress.id", "").lower(), None)

    def exposure(self, nic):
        cloud, body = self.cloud, primary_configuration(nic)["properties"]
        subnet = cloud.subnets.find(body["subnet"]["id"])
        space = cloud.find(parent_of(subnet["id"]))["properties"]["addressSpace"]["addressPrefixes"]
        space = [*space, f"{BRIDGE_ADDRESS}/32"] if cloud.settings.peered else space
        public = dig(cloud.addresses.find(dig(body, "publicIPAddress.id")), "properties.ipAddress")
        gateway = cloud.gateways.find(dig(subnet, "properties.natGateway.id"))
        shared = [cloud.addresses.find(each["id"]) for each in dig(gateway, "properties.publicIpAddresses", [])]
        outbound = shared[0]["properties"]["ipAddress"] if shared else public
        vm = cloud.vm_kind.find(dig(nic, "properties.virtualMachine.id"))
        if subnet["properties"]["defaultOutboundAccess"] and not dig(vm, "properties.virtualMachineScaleSet"):
            outbound = outbound or str(ipaddress.ip_network(PUBLIC_RANGE)[-1])
        groups = [cloud.security_groups.find(dig(each, "properties.networkSecurityGroup.id")) for each in (subnet, nic)]
        firewalls = [cloud.security_groups.inbound(group, body["privateIPAddress"], space) for group in groups if group]
        # A Standard public address lets nothing in until a security group allows it.
        return Exposure(public, outbound, tuple(firewalls) or ((Rule(True, tuple(space)),),))
