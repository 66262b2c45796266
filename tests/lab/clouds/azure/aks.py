"""AKS clusters and their node pools. A pool is a record: it takes quota and stock, and no node joins any cluster."""

import base64
import collections
import re
import uuid
from pathlib import Path

from ..base import dig
from ..web import ApiError, Response
from . import profiles
from .arm import Kind, Operation, invalid, parent_of, required
from .catalog import REGIONS

_SPOT_LABEL = "kubernetes.azure.com/scalesetpriority"
_SPOT_TAINT = f"{_SPOT_LABEL}=spot:NoSchedule"
_NAME = r"[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?"
_KEY = rf"([a-z0-9.-]+/)?{_NAME}"
_VERSION = "1.34.7"
_POOL_DEFAULTS = {
    "count": 1,
    "mode": "User",
    "type": "VirtualMachineScaleSets",
    "osType": "Linux",
    "osSKU": "Ubuntu",
    "osDiskType": "Managed",
    "maxPods": 250,  # of Azure CNI Overlay, the default network
    "enableAutoScaling": False,
    "scaleDownMode": "Delete",
}
_NOWHERE = """apiVersion: v1
kind: Config
current-context: {name}
clusters: [{{name: {name}, cluster: {{server: "https://127.0.0.1:1"}}}}]
contexts: [{{name: {name}, context: {{cluster: {name}, user: {name}}}}}]
users: [{{name: {name}, user: {{token: {token}}}}}]
"""


def _refuse_if_busy(record):
    if (state := dig(record, "properties.provisioningState", "Succeeded")) not in ("Succeeded", "Failed"):
        message = f"Operation is not allowed: Another operation ({record['name']} - {state}) is in progress, please"
        raise ApiError(409, "OperationNotAllowed", f"{message} wait for it to finish before starting a new operation.")


class Clusters(Kind):
    type = "Microsoft.ContainerService/managedClusters"
    model = "containerservice.ManagedCluster"
    names = r"[a-z0-9]([\w-]{0,61}[a-z0-9])?"
    immutable = ("properties.dnsPrefix",)
    busy_state = "Creating"

    def __init__(self, cloud):
        super().__init__(cloud)
        self.kubeconfigs = {}  # by lower-case id: the file to hand out

    def check(self, new, old, request):
        body = new["properties"]
        _refuse_if_busy(old)
        required(new, "identity.type")
        body["fqdn"] = f"{required(body, 'dnsPrefix')}.hcp.{new['location']}.azmk8s.io"
        body["resourceUID"] = dig(old, "properties.resourceUID", uuid.uuid4().hex)
        body["powerState"] = dig(old, "properties.powerState", {"code": "Running"})
        body["currentKubernetesVersion"] = body.setdefault("kubernetesVersion", _VERSION)
        if not old:
            if not any(pool.get("mode") == "System" for pool in required(body, "agentPoolProfiles")):
                raise ApiError(400, "MustDefineAtLeastOneSystemPool", "Must define at least one system pool.")
            for pool in body["agentPoolProfiles"]:
                self.cloud.node_pools.check_pool(required(pool, "name"), pool, None, new)

    def apply(self, new, old, operation):
        pools, given = self.cloud.node_pools, new["properties"].pop("agentPoolProfiles", [])
        for pool in () if old else given:
            pools.save(pools.build(f"{new['id']}/agentPools/{pool.pop('name')}", {"properties": pool}))

    def view(self, record, request=None):
        pools = self.cloud.node_pools
        inline = [{"name": pool["name"], **pools.view(pool)["properties"]} for pool in pools.under(record["id"])]
        shown = {key: value for key, value in record.items() if key != "etag"}
        return {**shown, "eTag": record["etag"], "properties": {**record["properties"], "agentPoolProfiles": inline}}

    def release(self, record):
        for pool in self.cloud.node_pools.under(record["id"]):
            self.cloud.node_pools.remove(pool)

    def post_listclusterusercredential(self, record, request):
        if request.query.get("format", "exec") not in ("azure", "exec"):
            raise invalid("format", "The format must be azure or exec.")
        if path := self.kubeconfigs.get(record["id"].lower()):
            content = Path(path).read_bytes()
        else:
            content = _NOWHERE.format(name=record["name"], token=f"t{record['properties']['resourceUID']}").encode()
        return Response(200, {"kubeconfigs": [{"name": "clusterUser", "value": base64.b64encode(content).decode()}]})

    def post_stop(self, record, request):
        return self._power(record, request, "Stopped")

    def post_start(self, record, request):
        return self._power(record, request, "Running")

    def post_rotateclustercertificates(self, record, request):
        return self._power(record, request, record["properties"]["powerState"]["code"])

    def _power(self, record, request, code):
        _refuse_if_busy(record)
        record["properties"]["powerState"] = {"code": code}
        self.save(record)
        operation = Operation(self.cloud, request)
        self.cloud.later(self.cloud.settings.operation_delay, operation.end)
        return operation.accepted()


class NodePools(Kind):
    type = f"{Clusters.type}/agentPools"
    model = "containerservice.AgentPool"
    child = True
    busy_state = "Creating"
    immutable = tuple(
        f"properties.{name}"
        for name in (
            *("vmSize", "scaleSetPriority", "scaleSetEvictionPolicy", "spotMaxPrice", "availabilityZones"),
            *("osType", "osDiskSizeGB", "osDiskType", "maxPods", "vnetSubnetID", "podSubnetID"),
        )
    )

    def _cluster(self, record):
        return self.cloud.aks.find(parent_of(record["id"]))

    def view(self, record, request=None):
        shown = {key: value for key, value in record.items() if key != "etag"}
        return {**shown, "properties": {**record["properties"], "eTag": record["etag"]}}

    def check(self, new, old, request):
        cluster, body = self._cluster(new), new["properties"]
        _refuse_if_busy(cluster)
        _refuse_if_busy(old)
        if dig(cluster, "properties.powerState.code") != "Running":
            raise ApiError(400, "OperationNotAllowed", "Operations on a stopped managed cluster are not allowed.")
        if "nodeImageVersion" in body:
            raise invalid("nodeImageVersion", "The stand-in does not model the rollback that nodeImageVersion starts.")
        for key in ("vnetSubnetID", "podSubnetID"):
            others = [pool["properties"] for pool in self.under(cluster["id"])]
            if (key in body) != any(key in other for other in others):
                raise invalid(key, f"All or none of the agent pools should set {key}.")
            if key in body and not old:
                self.cloud.subnets.linked(body[key], cluster, request)
        self.check_pool(new["name"], body, old and old["properties"], cluster)

    def check_pool(self, name, body, old, cluster):
        """Refuse a pool's properties, or fill in what AKS adds."""
        if not re.fullmatch(r"[a-z][a-z0-9]{0,11}", name):
            message = "Agent pool names must start with a lowercase letter, have a length of 1 to 12 and contain only"
            raise invalid("agentPoolProfile.name", f"{message} a-z0-9.")
        size = profiles.find_size(required(body, "vmSize"))
        for key, value in _POOL_DEFAULTS.items():
            body.setdefault(key, value)
        body["osDiskSizeGB"] = body.get("osDiskSizeGB") or 128
        body["orchestratorVersion"] = body.get("orchestratorVersion") or cluster["properties"]["kubernetesVersion"]
        body["currentOrchestratorVersion"] = body["orchestratorVersion"]
        body.update(powerState={"code": "Running"}, nodeImageVersion="AKSUbuntu-2404gen2containerd-202612.01.0")
        if set(body.get("availabilityZones", [])) - set(REGIONS[cluster["location"]]):
            raise ApiError(400, "AvailabilityZoneNotSupported", f"The zones of '{name}' are not supported here.")
        if not 10 <= body["maxPods"] <= 250:
            raise invalid("maxPods", "maxPods must be from 10 to 250.")
        _check_counts(body, old)
        _check_marks(body)
        _check_spot(body, size)
        if not old:
            if self.cloud.restricted.get(size.name.lower()) == []:
                raise ApiError(400, "BadRequest", f"The VM size of {size.name} is not allowed in your subscription.")
            try:
                profiles.check_quota(self.cloud, cluster["location"], _cores(body))
            except ApiError as error:
                raise ApiError(400, "ErrCode_InsufficientVCPUQuota", f"Insufficient quota. {error.message}") from None

    def apply(self, new, old, operation):
        body = new["properties"]
        zones = body.get("availabilityZones") or [None]
        room = sum(self.cloud.room(body["vmSize"], zone, profiles.is_spot(body)) for zone in zones)
        if not old and body["count"] > room:
            message = "Allocation failed. We do not have sufficient capacity for the requested VM size in this region."
            operation.error = ApiError(200, "AllocationFailed", message)
            body["count"] = room

    def delete(self, resource_id, request):
        if record := self.find(resource_id):
            _refuse_if_busy(self._cluster(record))
            self._check_preconditions(record, request)
        return super().delete(resource_id, request)

    def check_delete(self, record):
        modes = [pool["properties"]["mode"] for pool in self.under(parent_of(record["id"])) if pool is not record]
        if "System" not in modes:
            raise ApiError(400, "OperationNotAllowed", "There has to be at least one system agent pool.")

    def cores(self, region):
        used = collections.Counter()
        for pool in self.records.values():
            if self._cluster(pool)["location"] == region:
                used.update(_cores(pool["properties"]))
        return used


def allocatable(pool):
    """A node has about 2% less memory than its size. AKS reserves some for each pod, and 100 MiB for evictions."""
    body = pool["properties"]
    capacity = profiles.find_size(body["vmSize"]).memory * 1024 * 0.9794
    return int((capacity - min(20 * body["maxPods"] + 50, capacity / 4) - 100) * 2**20)


def _cores(body):
    each = profiles.cost(profiles.find_size(body["vmSize"]), profiles.is_spot(body))
    return {name: cores * body["count"] for name, cores in each.items()}


def _check_counts(body, old):
    if not (body["mode"] == "System") <= body["count"] <= 1000:
        raise invalid("count", "A user pool has 0 to 1000 nodes, and a system pool 1 to 1000.")
    if not body["enableAutoScaling"]:
        if {"minCount", "maxCount"} & set(body):
            raise invalid("enableAutoScaling", "minCount and maxCount need enableAutoScaling.")
        return
    low, high = required(body, "minCount"), required(body, "maxCount")
    if not 0 <= low <= high <= 1000 or not high or not (old or low <= body["count"] <= high):
        raise invalid("count", "The count must be between minCount and maxCount, and maxCount from 1 to 1000.")


def _check_marks(body):
    for key, value in body.get("nodeLabels", {}).items():
        if key.startswith(("kubernetes.azure.com/", "kubernetes.io/")) and key != _SPOT_LABEL:
            raise invalid("nodeLabels", f"Invalid node label key {key}. Its prefix is reserved for system labels.")
        if not re.fullmatch(f"{_KEY}=({_NAME})?", f"{key}={value}", re.A):
            raise invalid("nodeLabels", f"Invalid node label {key}={value}.")
    for taint in body.get("nodeTaints", []):
        if not re.fullmatch(f"{_KEY}(=({_NAME})?)?:(NoSchedule|PreferNoSchedule|NoExecute)", taint, re.A):
            raise invalid("nodeTaints", f"Invalid node taint {taint}. Use key=value:effect.")


def _check_spot(body, size):
    if not profiles.is_spot(body):
        if {"scaleSetEvictionPolicy", "spotMaxPrice"} & set(body):
            raise invalid("scaleSetPriority", "An eviction policy and a max price need scaleSetPriority Spot.")
        return
    if body["mode"] == "System" or not size.spot:
        raise invalid("scaleSetPriority", f"A system pool, or one of size {size.name}, cannot be Spot.")
    body.setdefault("scaleSetEvictionPolicy", "Delete")
    cap = body["spotMaxPrice"] = float(body.get("spotMaxPrice", -1))
    if cap != -1 and (cap <= 0 or round(cap, 5) != cap):
        raise invalid("spotMaxPrice", "The max price must be -1, or positive with up to five decimal places.")
    body["nodeLabels"] = {**body.get("nodeLabels", {}), _SPOT_LABEL: "spot"}
    body["nodeTaints"] = list(dict.fromkeys([*body.get("nodeTaints", []), _SPOT_TAINT]))
