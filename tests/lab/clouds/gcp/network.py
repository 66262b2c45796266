"""Networks, subnetworks, firewall rules, routers with Cloud NAT, and reserved addresses."""

import ipaddress
import re

from ..base import dig
from ..machines import PUBLIC_RANGE, AddressPool, Rule
from ..web import ApiError
from .catalog import REGIONS
from .discovery import invalid
from .resources import LINK, NAME, Kind, labelled, last, path_of, required, scope_of

NAT_ADDRESS = str(ipaddress.ip_network(PUBLIC_RANGE)[-1])


def _cidr(text, field, strict=True):
    try:
        return ipaddress.ip_network(text, strict)
    except ValueError:
        raise invalid(f"resource.{field}", text, "Must be a CIDR address range.") from None


def check_tags(tags, field):
    for tag in tags:
        if not re.fullmatch(NAME, tag):
            raise invalid(f"resource.{field}", tag, f"Must be a match of regex '(?:{NAME})'")


def _attach(cloud, new, call, default=None):
    """Point `new` at its network, which must be in the same project."""
    link = new.get("network", default) or required(new, "network")
    network = cloud.networks.linked(call, link, "network", "updatePolicy")
    if path_of(network).split("/")[1] != call.project:
        raise invalid("resource.network", link, "Cross-project references for this resource type are not allowed.")
    new["network"] = network["selfLink"]
    return network


class Networks(Kind):
    collection, singular = "networks", "network"
    immutable = ("description",)

    def check(self, new, old, call):
        if "autoCreateSubnetworks" not in new:
            raise invalid("resource.autoCreateSubnetworks", "", "Creation of legacy mode networks is deprecated.")

    def apply(self, record):
        project = path_of(record).split("/global/")[0]
        for number, region in enumerate(REGIONS) if record["autoCreateSubnetworks"] else ():
            body = {"network": record["selfLink"], "ipCidrRange": f"10.{128 + 2 * number}.0.0/20"}
            self.cloud.subnetworks.save(f"{project}/regions/{region}/subnetworks/{record['name']}", body)

    def view(self, record):
        subnetworks = [LINK + path for path in self.cloud.subnetworks.pointing_at("network", record)]
        return {**record, **({"subnetworks": subnetworks} if subnetworks else {})}

    def users(self, record):
        cloud = self.cloud
        users = cloud.firewalls.pointing_at("network", record) + cloud.routers.pointing_at("network", record)
        for path in cloud.subnetworks.pointing_at("network", record):
            users += (
                cloud.subnetworks.users(cloud.subnetworks.fetch(path)) if record["autoCreateSubnetworks"] else [path]
            )
        return users

    def release(self, record):
        for path in self.cloud.subnetworks.pointing_at("network", record):
            del self.cloud.subnetworks.records[path]


class Subnetworks(Kind):
    collection, singular = "subnetworks", "subnetwork"
    immutable = "ipCidrRange", "network", "description"

    def __init__(self, cloud):
        super().__init__(cloud)
        self.pools = {}  # by link

    def check(self, new, old, call):
        network = _attach(self.cloud, new, call)
        cidr = _cidr(required(new, "ipCidrRange"), "ipCidrRange")
        if cidr.prefixlen > 29:
            raise invalid("resource.ipCidrRange", cidr, "The range must be /29 or larger.")
        for path in self.pointing_at("network", network):
            if path != call.path and cidr.overlaps(self.pools[LINK + path].network):
                raise invalid("resource.ipCidrRange", cidr, f"It conflicts with existing subnetwork '{last(path)}'.")

    def apply(self, record):
        pool = self.pools[record["selfLink"]] = AddressPool(record["ipCidrRange"], 2, 2)
        record.update(gatewayAddress=str(pool.network[1]), purpose="PRIVATE", stackType="IPV4_ONLY")
        record.setdefault("privateIpGoogleAccess", False)

    def users(self, record):
        routers = self.cloud.routers.records.items()
        natted = [path for path, router in routers if record["selfLink"] in _listed_subnetworks(router)]
        return [*self.pools[record["selfLink"]].owners.values(), *natted]

    def check_address(self, subnetwork, address, field):
        """Refuse an address that the subnetwork cannot give. Return its present owner, if any."""
        pool = self.pools[subnetwork["selfLink"]]
        if str(_cidr(address, field).network_address) != address or address not in pool:
            raise invalid(f"resource.{field}", address, "Requested internal IP is outside the subnetwork CIDR range.")
        return pool.owner(address)


class Firewalls(Kind):
    collection, singular = "firewalls", "firewall"
    immutable = "network", "direction"

    def check(self, new, old, call):
        _attach(self.cloud, new, call, "global/networks/default")
        for field, value in (("priority", 1000), ("direction", "INGRESS"), ("disabled", False), ("description", "")):
            new.setdefault(field, value)
        for field in [field for field, value in new.items() if value == []]:
            del new[field]
        if ("allowed" in new) == ("denied" in new):
            raise invalid("resource.allowed", "", "Exactly one of allowed and denied must be specified.")
        for entry in new.get("allowed") or new["denied"]:
            if not re.fullmatch(r"tcp|udp|icmp|esp|ah|ipip|sctp|all|\d+", required(entry, "IPProtocol")):
                raise invalid("resource.allowed[0].IPProtocol", entry["IPProtocol"], "Must be a known protocol.")
            for ports in entry.get("ports", []):
                numbers = ports.split("-") if re.fullmatch(r"\d+(-\d+)?", ports) else [99999]
                if entry["IPProtocol"] not in ("tcp", "udp", "sctp") or any(int(n) > 65535 for n in numbers):
                    raise invalid("resource.allowed[0].ports[0]", ports, "Must be a TCP, UDP or SCTP port or range.")
        if len({_cidr(text, "sourceRanges", strict=False).version for text in new.get("sourceRanges", [])}) > 1:
            raise invalid("resource.sourceRanges", "", "Mixture of IPv4 and IPv6 in the same rule is not allowed.")
        check_tags(new.get("sourceTags", []) + new.get("targetTags", []), "targetTags")
        if new["direction"] == "INGRESS" and not {"sourceRanges", "sourceTags", "sourceServiceAccounts"} & set(new):
            new["sourceRanges"] = ["0.0.0.0/0"]

    def api_update(self, call):
        old = self.fetch(call.path)
        own = {field: old[field] for field in ("kind", "id", "creationTimestamp", "selfLink")}
        return self._replace(call, old, {**call.body, **own})

    def ingress(self, instance):
        """The rules that apply to an instance, in order."""
        network = instance["networkInterfaces"][0]["network"]
        neighbours = [
            i for i in self.cloud.instances.records.values() if i["networkInterfaces"][0]["network"] == network
        ]

        def named(rule, side, other):
            marks = {*dig(other, "tags.items", []), *(account["email"] for account in other.get("serviceAccounts", []))}
            return marks & {*rule.get(f"{side}Tags", []), *rule.get(f"{side}ServiceAccounts", [])}

        rules = []
        for rule in sorted(self.records.values(), key=lambda rule: (rule["priority"], "allowed" in rule)):
            targeted = named(rule, "target", instance) or not {"targetTags", "targetServiceAccounts"} & set(rule)
            if rule["network"] == network and rule["direction"] == "INGRESS" and not rule["disabled"] and targeted:
                tagged = [
                    other["networkInterfaces"][0]["networkIP"] for other in neighbours if named(rule, "source", other)
                ]
                sources = (*rule.get("sourceRanges", []), *tagged)
                for entry in rule.get("allowed") or rule["denied"]:
                    protocol = entry["IPProtocol"].replace("all", "*").replace("ipip", "4")
                    rules.append(Rule("allowed" in rule, sources, protocol, tuple(entry.get("ports", []))))
        return tuple(rules)


def _listed_subnetworks(router):
    return [each["name"] for nat in router.get("nats", []) for each in nat.get("subnetworks", [])]


class Routers(Kind):
    collection, singular = "routers", "router"
    immutable = ("network",)

    def _gateways(self, network, region, but=None):
        routers = [
            r for r in self.records.values() if r["network"] == network and r["region"] == region and r is not but
        ]
        return [nat for router in routers for nat in router.get("nats", [])]

    def check(self, new, old, call):
        _attach(self.cloud, new, call)
        for nat in new.get("nats", []):
            required(nat, "name")
            required(nat, "natIpAllocateOption")
            if (required(nat, "sourceSubnetworkIpRangesToNat") == "LIST_OF_SUBNETWORKS") != bool(
                nat.get("subnetworks")
            ):
                raise invalid("resource.nats[0].subnetworks", "", "Give subnetworks with LIST_OF_SUBNETWORKS only.")
            for each in nat.get("subnetworks", []):
                required(each, "sourceIpRangesToNat")
                each["name"] = self.cloud.subnetworks.linked(call, required(each, "name"), "nats", "get")["selfLink"]
        nats = new.get("nats", []) + self._gateways(new["network"], LINK + call.scope, old)
        listed = _listed_subnetworks({"nats": nats})
        if len(set(listed)) < len(listed) or (len(nats) > 1 and not all(nat.get("subnetworks") for nat in nats)):
            raise invalid("resource.nats", "", "A subnetwork's ranges can have only one NAT gateway.")

    def covers(self, subnetwork):
        nats = self._gateways(subnetwork["network"], subnetwork["region"])
        return subnetwork["selfLink"] in _listed_subnetworks({"nats": nats}) or not all(
            n.get("subnetworks") for n in nats
        )


class Addresses(Kind):
    collection, singular = "addresses", "address"

    def check(self, new, old, call):
        if new.setdefault("addressType", "EXTERNAL") == "EXTERNAL":
            call.require("addresses.create")
            if "address" in new:
                raise invalid("resource.address", new["address"], "The address is not allocated to the project.")
            return
        call.require("addresses.createInternal")
        subnetwork = self.cloud.subnetworks.linked(call, required(new, "subnetwork"), "subnetwork", "use")
        new.update(subnetwork=subnetwork["selfLink"], purpose="GCE_ENDPOINT")
        if last(subnetwork["region"]) != last(call.scope):
            raise invalid("resource.subnetwork", new["subnetwork"], "It must be in the address's region.")
        if "address" in new and self.cloud.subnetworks.check_address(subnetwork, new["address"], "address"):
            raise invalid("resource.address", new["address"], "The address is already being used by another resource.")
        if not self._pool(new).free:
            raise ApiError(400, "ipSpaceExhausted", f"IP space of '{path_of(subnetwork)}' is exhausted.")

    def api_delete(self, call):
        internal = self.fetch(call.path)["addressType"] == "INTERNAL"
        call.require("addresses.deleteInternal" if internal else "addresses.delete")
        return super().api_delete(call)

    def _pool(self, record):
        internal = record["addressType"] == "INTERNAL"
        return self.cloud.subnetworks.pools[record["subnetwork"]] if internal else self.cloud.public_addresses

    def apply(self, record):
        record["address"] = self._pool(record).take(path_of(record), record.get("address"))

    def users(self, record):
        return [
            path
            for path, instance in self.cloud.instances.records.items()
            for nic in instance["networkInterfaces"]
            if (nic["subnetwork"], nic["networkIP"]) == (record.get("subnetwork"), record["address"])
            or any(each.get("natIP") == record["address"] for each in nic.get("accessConfigs", []))
        ]

    def view(self, record):
        users = [LINK + path for path in self.users(record)]
        return labelled(record, **({"status": "IN_USE", "users": users} if users else {"status": "RESERVED"}))

    def claim(self, call, owner, address, field):
        """Refuse `address` unless it is an unused reservation of this project and region."""
        record = self.records.get(owner)
        if (
            not record
            or self.users(record)
            or scope_of(owner).split("/")[1::2] != [call.project, call.values["zone"][:-2]]
        ):
            raise invalid(f"resource.{field}", address, "The address is in use, or is not reserved in this region.")
        call.require("addresses.useInternal" if record["addressType"] == "INTERNAL" else "addresses.use", owner)

    def release(self, record):
        self._pool(record).release(record["address"])
