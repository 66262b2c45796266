"""Finds the clusters and leftovers of every subscription that the caller can see."""

from __future__ import annotations

import copy
import uuid
from collections.abc import Sequence
from functools import partial

from .._cloud import calls, discovery, images, prices, tags
from .._cloud.data import Json, dig
from .._cloud.discovery import Found, Gap, Part, Reading
from .._cloud.model import DELETING, PENDING, RUNNING, STOPPED, CloudError, Vm
from .._cloud.prices import Item
from .._cloud.sdk import NotSetUp
from .._cloud.spec import HEAD, Placement
from .._core.values import InputError
from . import bodies, compute, login, origin, wire
from .arm import DISK, IMAGE, IP, NAT, NIC, NSG, SET, VM, VNET, Arm, Kind
from .network import subnet_of
from .prices import AzurePrices

_RESOURCES = {"api-version": "2021-04-01"}
_MARKED = {**_RESOURCES, "$filter": f"tagName eq '{tags.OWNER}'"}
_GALLERY = Kind("Microsoft.Compute/galleries", "compute", "galleries", "gallery")
_AKS = "Microsoft.ContainerService/managedClusters"
_VERSIONS = {VM: "2024-11-01", SET: "2024-11-01", IMAGE: "2024-11-01", DISK: "2024-03-02", _GALLERY: "2024-03-03"}
# What these are billed as. The last three are free.
_KINDS = {IP: prices.ADDRESS, NAT: prices.NAT, IMAGE: prices.IMAGE, VNET: "", NSG: "", NIC: ""}


class _PlainArm(Arm):
    """All calls here are plain JSON, so one SDK is enough."""

    needs = ("compute",)

    def at(self, subscription: str, group: str = "") -> _PlainArm:
        """With the same sign-in, which holds for all of a tenant."""
        other = copy.copy(self)
        other.subscription, other.group = subscription, group
        return other

    def plain_list(self, kind: Kind, path: str = "") -> list[Json]:
        query = {"api-version": _VERSIONS.get(kind, "2024-05-01")}
        path = path or self.id(kind, "").rstrip("/")
        return self.rest_list(f"the {kind.noun} list of {self.group}", path, query) or []


class Account:
    noun = "subscription"

    def __init__(self, auth: str) -> None:
        self._auth, with_cli = auth, login.method(auth) == "cli"
        accounts = login.cli_accounts() if with_cli else []
        if with_cli and not accounts:
            raise NotSetUp("The Azure CLI is not signed in. Run `az login`.")
        # The CLI picks the tenant and the user by a subscription of theirs. Other sign-ins have only one of each.
        logins = {(each.get("tenantId"), dig(each, "user", "name")): str(each["id"]) for each in accounts}
        arms = {key: _PlainArm("", subscription, auth) for key, subscription in logins.items()}
        self._arms = list(arms.values()) or [_PlainArm("", str(uuid.UUID(int=0)), auth)]
        self._by_scope = {
            str(each["id"]).lower(): arms[each.get("tenantId"), dig(each, "user", "name")] for each in accounts
        }

    def default_scope(self) -> str:
        try:
            return login.subscription(None).lower()
        except InputError:
            return ""

    def scopes(self) -> tuple[list[str], list[Gap]]:
        found, gaps = [], []

        def ask(arm: _PlainArm) -> None:
            try:
                listed = arm.rest_list("the subscriptions", "/subscriptions", {"api-version": "2022-12-01"}) or []
            except CloudError as error:
                gaps.append(Gap.of(error))
                return
            for scope in (each["subscriptionId"].lower() for each in listed if each.get("state") != "Deleted"):
                self._by_scope.setdefault(scope, arm)
                found.append(scope)

        calls.each(ask, self._arms)
        return found, gaps

    def scope_of(self, place: str) -> str:
        return wire.part(place, "subscriptions")

    def read(self, scope: str) -> Reading:
        arm = self._by_scope.get(scope.lower(), self._arms[0]).at(scope)
        # With a filter on tags, Azure leaves the tags out. So these lists say only where to look.
        queries = (
            ("resources", {**_MARKED, "$expand": "createdTime"}),
            ("resourcegroups", _MARKED),
            ("resources", {**_RESOURCES, "$filter": f"resourceType eq '{_AKS}'"}),
        )
        marked, groups, aks = calls.each(
            lambda each: arm.rest_list(f"the {each[0]} of {scope}", f"{arm.home}/{each[0]}", each[1]) or [], queries
        )
        # Azure changes the case of a group's name in some ids.
        names = {(name := wire.part(each["id"], "resourceGroups")).lower(): name for each in (*marked, *groups)}
        reading = Reading([], [], arm.principal(), arm.home.lower(), AzurePrices())
        readers = [_Group(arm.at(scope, name), marked, reading.gaps).read for name in names.values()]
        readers += [partial(_node_pools, arm, each["id"]) for each in aks]

        def run(index: int) -> None:
            try:
                reading.found.extend(readers[index]())
            except CloudError as error:
                reading.gaps.append(Gap.of(error))

        calls.spread(run, range(len(readers)))
        for found in reading.found:
            found.file.get("aks", found.file).update(subscription=scope, auth=self._auth)
        return reading


class _Group:
    """One resource group, which several clusters may share."""

    def __init__(self, arm: _PlainArm, marked: Sequence[Json], gaps: list[Gap]) -> None:
        self._arm, self._place, self._gaps = arm, arm.group_id.lower(), gaps
        self._marked = {each["id"].lower(): each for each in marked if each["id"].lower().startswith(f"{self._place}/")}

    def read(self) -> list[Found]:
        # The list of the subscription may lag, so VMs are always asked for. The caller may lack the right for the rest.
        types = {each["type"].lower() for each in self._marked.values()}
        # Each worker has an interface, so that list is read only if it is all that may be left.
        types -= {NIC.type.lower()} if types & {VM.type.lower(), SET.type.lower()} else set()
        kinds = [VM, SET, DISK, *(kind for kind in (*_KINDS, _GALLERY) if kind.type.lower() in types)]
        lists = dict(zip(kinds, calls.each(self._arm.plain_list, kinds)))
        owners = discovery.readable([each.get("tags") for items in lists.values() for each in items], self._gaps)
        clusters = calls.each(partial(self._cluster, lists), owners)
        baked = calls.each(self._images, lists.get(_GALLERY, []))
        return [*filter(None, clusters), *(image for found in baked for image in found)]

    def _cluster(self, lists: dict[Kind, list[Json]], owner: str) -> Found | None:
        own = {kind: [each for each in items if tags.owned(each.get("tags"), owner)] for kind, items in lists.items()}
        sets = [each for each in own[SET] if tags.POOL in each["tags"] and origin.is_our_set(each)]
        heads = [each for each in own[VM] if each["tags"].get(tags.POOL) == HEAD and each["name"] == f"{owner}-head"]
        if (own[VM] or own[SET]) and not (heads or sets):
            # The modules for single resources have made these, under an owner of the user's choice.
            return None
        region = wire.region(next(each["location"] for items in own.values() for each in items))
        file: Json = {"location": region, "resource_group": self._arm.group}
        found = Found(owner, self._place, region, file)
        parents, ids = [*heads, *sets], set()
        for parent, members in zip(parents, calls.each(self._members, parents)):
            for member in members:
                ids.add(member["id"].lower())
                found.vms.append(vm := _vm(parent, member))
                if vm.state in (PENDING, RUNNING) or bodies.is_allocated(member):
                    item = Item(prices.VM, region, vm.placement.size, spot=vm.placement.spot)
                    found.parts.append(Part(f"VM {vm.name}", [item]))
        if parents:
            found.keys, file["ssh"] = bodies.keys_of(parents[0]), {"user": bodies.user_of(parents[0])}
        if heads:
            self._describe_network(found, own)
        names = [each["name"] for each in sets]
        for disk in lists[DISK]:
            if str(disk.get("managedBy")).lower() in ids or origin.is_mine(disk, owner, names):
                found.parts.append(self._part(prices.DISK, DISK, disk))
        for kind, billed_as in _KINDS.items():
            if billed_as or not found.vms:
                found.parts += [self._part(billed_as, kind, each) for each in own.get(kind, [])]
        return found

    def _describe_network(self, found: Found, own: dict[Kind, list[Json]]) -> None:
        """`down` starts a stopped head to fetch its results, and must then open no more of the network than was."""
        own = {**own, NSG: [each for each in own.get(NSG, []) if each["name"] != origin.turn_name(found.name)]}
        vnet, nsg, gateway = (dig(own.get(kind), 0, "properties") for kind in (VNET, NSG, NAT))
        has_address = any(each["name"] == f"{found.name}-head-ip" for each in own.get(IP, []))
        # `stop` gives up the gateway and the address. A head that had no address and stops itself keeps the gateway.
        gave_up = any(vm.stopped for vm in found.vms) and not gateway
        network: Json = {"public_ip": bool(nsg) and (has_address or gave_up)}
        if vnet:
            network.update(cidr=vnet["addressSpace"]["addressPrefixes"][0], nat=bool(gateway))
        elif subnet := subnet_of(self._arm.get_plain(NIC, f"{found.name}-head-nic")):
            network["subnet"] = subnet
        found.file["network"] = network
        for rule in dig(nsg, "securityRules") or []:
            if rule["name"] == "ssh" and (cidrs := rule["properties"].get("sourceAddressPrefixes")):
                found.file["ssh"]["allowed_cidrs"] = cidrs

    def _members(self, parent: Json) -> list[Json]:
        if parent["tags"][tags.POOL] != HEAD:
            return compute.set_members(self._arm, parent)
        query = {"api-version": _VERSIONS[VM], "$expand": "instanceView"}
        return list(filter(None, [self._arm.rest(f"read the VM {parent['name']}", "GET", parent["id"], query)]))

    def _part(self, billed_as: str, kind: Kind, resource: Json) -> Part:
        facts, disk_type = resource.get("properties", {}), dig(resource, "sku", "name") if kind is DISK else ""
        created = facts.get("timeCreated") or dig(self._marked, resource["id"].lower(), "createdTime") or ""
        size_gb = facts.get("diskSizeGB") or dig(facts, "storageProfile", "osDisk", "diskSizeGB") or 0
        item = Item(billed_as, wire.region(resource["location"]), disk_type, gb=size_gb)
        return Part(f"{kind.noun} {resource['name']}", [item] if billed_as else [], created)

    def _images(self, gallery: Json) -> list[Found]:
        """A gallery of the user's has no mark, but the definitions that we put there have."""
        arm = self._arm
        ours = [
            each for each in arm.plain_list(_GALLERY, f"{gallery['id']}/images") if images.is_ours(each.get("tags"))
        ]
        pages = calls.spread(lambda each: (each, arm.plain_list(_GALLERY, f"{each['id']}/versions")), ours)
        found = []
        for definition, listed in pages:
            if versions := [each for each in listed if images.is_ours(each.get("tags"))]:
                region, name = wire.region(definition["location"]), definition["name"]
                removal = f"az sig image-version delete --ids {' '.join(each['id'] for each in versions)}"
                parts = [_version(each) for each in versions]
                found.append(Found(name, self._place, region, parts=parts, image_removal=removal))
        return found


def _version(version: Json) -> Part:
    """Each replica of an image is billed."""
    profile = dig(version, "properties", "publishingProfile") or {}
    size_gb = dig(version, "properties", "storageProfile", "osDiskImage", "sizeInGB") or 0
    items = [
        Item(prices.IMAGE, wire.region(region["name"]), gb=size_gb)
        for region in profile.get("targetRegions") or [{"name": version["location"]}]
        for _ in range(region.get("regionalReplicaCount") or profile.get("replicaCount") or 1)
    ]
    return Part(f"image version {version['name']}", items, profile.get("publishedDate", ""))


def _vm(parent: Json, member: Json) -> Vm:
    going, marks = dig(parent, "properties", "provisioningState") == "Deleting", parent["tags"]
    return Vm(
        name=member["name"],
        pool=marks[tags.POOL],
        placement=bodies.placement_of(parent),
        state=DELETING if going else bodies.state_of(member)[0],
        created=member["properties"].get("timeCreated", ""),
        maker=marks.get(tags.MAKER, ""),
        stopped=marks.get(tags.STOPPED, ""),
        limits=tags.limits_of(marks, bodies.MOST_TAGS),
    )


def _node_pools(arm: _PlainArm, aks_id: str) -> list[Found]:
    """The Ray clusters for which we have added node pools to this AKS cluster. Their owner is NAMESPACE/NAME."""
    aks = arm.rest("read an AKS cluster", "GET", aks_id, {"api-version": "2024-09-01"}) or {}
    found: dict[str, Found] = {}
    for pool in dig(aks, "properties", "agentPoolProfiles") or []:
        namespace, _, name = (owner := dig(pool, "tags", tags.OWNER) or "").partition("/")
        if not discovery.owner_of({tags.OWNER: name}):
            continue
        group, region = wire.part(aks_id, "resourceGroups"), wire.region(aks["location"])
        file = {"namespace": namespace, "aks": {"resource_group": group, "cluster": aks["name"]}}
        place = f"AKS {group}/{aks['name']}".lower() + f", namespace {namespace}"
        cluster = found.setdefault(owner, Found(name, f"{aks_id.lower()}/{namespace}", region, file, kubernetes=place))
        size, spot = pool["vmSize"], pool.get("scaleSetPriority") == "Spot"
        runs = dig(pool, "powerState", "code") != "Stopped"
        count, item = pool.get("count") or 0, Item(prices.VM, region, size, spot=spot)
        cluster.vms += [Vm(pool["name"], pool["name"], Placement(size, "", spot), RUNNING if runs else STOPPED)] * count
        # AKS gives a node a Premium SSD, unless its size has room for the disk.
        disk = Item(prices.DISK, region, "Premium_LRS", gb=pool.get("osDiskSizeGB") or 128)
        each = [item] if pool.get("osDiskType") == "Ephemeral" else [item, disk]
        cluster.parts.append(Part(f"node pool {pool['name']}", each * count * runs))
    return list(found.values())
