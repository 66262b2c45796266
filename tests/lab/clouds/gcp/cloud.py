"""The GCP stand-in: routing, paging and request ids, and what tests may ask of it."""

from __future__ import annotations

import functools
import json
import re
import time
from dataclasses import dataclass

from ..base import Settings, StandIn, dig
from ..machines import Exposure
from ..web import ApiError, Request, Response
from . import billing, bulk, catalog, discovery, guest, images, lookups, network, objects, query
from .access import Access
from .iam import POLICY_METHODS, Iam
from .instances import Instances
from .resources import LINK, Call, Operations, last, not_found, scope_of
from .services import OFF_AT_FIRST, Services
from .templates import metadata_of

_ROOT = "/compute/v1/"
# Where a method's permission is not named after it. None: the handler decides.
_VERBS = {"insert": "create", "bulkInsert": "create", "aggregatedList": "list", "patch": "update", "wait": "get"}
_PERMISSIONS = {
    "addresses.insert": None,
    "addresses.delete": None,
    "projects.getXpnHost": "projects.get",
    "regionInstances.bulkInsert": "instances.create",
    "instances.simulateMaintenanceEvent": "instances.update",
}


@dataclass(frozen=True)
class GcpSettings(Settings):
    page_size: int = 500
    reply_delay: float = 0  # seconds that each call spends on the way
    wait_limit: float = 120  # seconds after which an operation's wait returns unfinished
    late_refusals: bool = False  # a bulkInsert that cannot reach minCount fails in its operation, not at once
    account_delay: float = 0  # seconds until other services know a new service account
    deleted_accounts_forbidden: bool = True  # a deleted service account gives 403, and not 404
    disabled_services: tuple = ()  # of compute, iam, cloudresourcemanager, cloudbilling and storage
    service_delay: float = 0  # seconds for which an API that has been enabled still says that it is not
    billing: bool = True  # the project has a billing account
    public_addresses: bool = True  # the organisation's policy lets VMs have them
    zones_down: tuple = ()  # lists of all zones cannot reach these
    older_operations: int = 0  # what a filter on a list of operations must pass over, in a busy project


class Gcp(StandIn):
    name = "gcp"
    settings = GcpSettings()
    controls = (*StandIn.controls, "vanish", "set_project_metadata", "publish_image", "set_maintenance")
    project, project_number = "lab-project", "123456789012"
    host_project = "lab-host"  # its networks are shared with `project`

    def __init__(self, folder, **options):
        super().__init__(folder, **options)
        self.access, self.iam, self.maintenance = Access(self), Iam(self), {}
        self.objects = {}  # by bucket and name
        self.services, self._filter_charges = Services(self), []
        self.owner = self.access.add("owner", {self.project: ["roles/owner"], self.host_project: ["roles/owner"]})
        default_email = f"{self.project_number}-compute@developer.gserviceaccount.com"
        self.default_account = self.access.add("default", {self.project: ["roles/editor"]}, default_email)
        self.quotas = dict.fromkeys([*catalog.GLOBAL_QUOTAS, *catalog.REGIONAL_QUOTAS], 100_000)
        self.project_metadata, self._answers, self.kinds = {}, {}, {}
        self.operations = Operations(self)
        self.networks = self._add(network.Networks)
        self.subnetworks = self._add(network.Subnetworks)
        self.firewalls = self._add(network.Firewalls)
        self.routers = self._add(network.Routers)
        self.addresses = self._add(network.Addresses)
        self.images = self._add(images.Images)
        self.disks = self._add(images.Disks)
        self.resource_policies = self._add(images.ResourcePolicies)
        self.instances = self._add(Instances)
        self._seed()
        self._given = {record["id"] for kind in self.kinds.values() for record in kind.records.values()}
        self.env = {
            **self._shared_env,
            **self.guest_env(),
            "GOOGLE_APPLICATION_CREDENTIALS": str(self.access.key_file(self.owner)),
            "GOOGLE_CLOUD_PROJECT": self.project,
            "CLOUDSDK_CONFIG": str(self.folder / "gcloud"),
            "NO_GCE_CHECK": "true",
        }

    def _add(self, kind):
        return self.kinds.setdefault(kind.collection, kind(self))

    def _seed(self):
        """Public images, and the default network that a new project has."""
        for project, family, disk_gb in catalog.IMAGE_FAMILIES:
            for date in catalog.IMAGE_DATES:
                self.images.publish(project, family, f"{family}-v{date}", disk_gb)
        scope = f"projects/{self.project}/global"
        default = self.networks.save(f"{scope}/networks/default", {"autoCreateSubnetworks": True})
        shared = {"network": default["selfLink"], "priority": 65534, "direction": "INGRESS", "disabled": False}
        for name, source, allowed in (
            ("ssh", "0.0.0.0/0", {"IPProtocol": "tcp", "ports": ["22"]}),
            ("internal", "10.128.0.0/9", {"IPProtocol": "all"}),
        ):
            rule = {**shared, "sourceRanges": [source], "allowed": [allowed]}
            self.firewalls.save(f"{scope}/firewalls/default-allow-{name}", rule)

    # For tests and labctl.

    def new_account(self):
        """Make the project one that Google has just handed out, with billing but with no history of payments."""
        with self.lock:
            self.quotas.update({name: 0 if "PREEMPTIBLE" in name else 1 for name in self.quotas if "GPUS" in name})
            self.quotas.update(catalog.FIRST_QUOTAS)
            self.configure(disabled_services=OFF_AT_FIRST, service_delay=0.5, account_delay=0.5)

    def resources(self):
        """Everything that users have made."""
        with self.lock:
            return [
                {
                    "type": record["kind"],
                    "name": record["name"],
                    "spot": dig(record, "scheduling.preemptible", False),
                    "id": path,
                }
                for kind in self.kinds.values()
                for path, record in kind.records.items()
                if record["id"] not in self._given and path.split("/")[1] not in catalog.IMAGE_PROJECTS
            ] + self.iam.resources()

    def call(self, method, path, body=None):
        """Call the API as the owner, past the log, faults, throttles and paging, and wait for the result."""
        with self.lock:
            other = self.iam.answer(Request.parse(method.upper(), path, body=body, caller=self.owner))
        if other is not None:
            return other
        path = path.removeprefix(LINK).removeprefix(_ROOT).lstrip("/")
        path = path if path.startswith("projects/") else f"projects/{self.project}/{path}".rstrip("/")
        with self.lock:
            request = Request.parse(method.upper(), _ROOT + path, body=body, caller=self.owner, paged=False)
            result = self._dispatch(request)
            self.changed()
            if method.upper() != "GET" and result.get("kind") == "compute#operation":
                result = self.operations.fetch(result["selfLink"].removeprefix(LINK))
                self.lock.wait_for(lambda: result["status"] == "DONE")
                for error in dig(result, "error.errors", []):
                    raise ApiError(result["httpErrorStatusCode"], error["code"], error["message"])
            return json.loads(json.dumps(result))

    def throttle(self, method, path, times=1, retry_after=None):
        """Answer the next matching calls with 403 rateLimitExceeded, which carries no Retry-After."""
        self._add_fault(method, path, _rate_limited(), times)

    def add_caller(self, name, roles):
        """Add a service account with roles or permissions, as a list or by project, and return its environment."""
        caller = self.access.add(name, roles if isinstance(roles, dict) else {self.project: roles})
        return {"GOOGLE_APPLICATION_CREDENTIALS": str(self.access.key_file(caller))}

    def add_person(self, name, roles, quota_project=None):
        """As add_caller, for a login with gcloud. google-auth sends that to Google, so a test must redirect it."""
        caller = self.access.add(name, roles, f"{name}@example.com")
        return {"GOOGLE_APPLICATION_CREDENTIALS": str(self.access.login_file(caller, quota_project))}

    def add_bucket(self, name):
        """Add a bucket, which has a policy and holds only JSON. Return its path for ray_storage_path."""
        self.iam.buckets.add(name)
        return f"gs://{name}"

    def may(self, name, permission, resource):
        """Whether a VM's service account has a permission on gs://BUCKET or on a path such as projects/P."""
        with self.lock:
            accounts = self.instances.records[self.machine(name).resource].get("serviceAccounts", [])
            path = self.iam.bucket_path(resource[5:]) if resource.startswith("gs://") else resource
            return any(self.access.callers[account["email"]].allows(permission, path) for account in accounts)

    def set_maintenance(self, name, event):
        """Set a VM's maintenance-event, such as TERMINATE_ON_HOST_MAINTENANCE or NONE. Nothing happens to the VM."""
        if event not in ("NONE", "MIGRATE_ON_HOST_MAINTENANCE", "TERMINATE_ON_HOST_MAINTENANCE"):
            raise ValueError(f"unknown maintenance event {event}")
        with self.lock:
            self.maintenance[self.machine(name)] = event
            self.changed()

    def vanish(self, count=1):
        """Have the next VMs that are requested preempted while they are being created."""
        self.instances.vanishing = count

    def set_project_metadata(self, key, value):
        """Set a key of the project's metadata, such as enable-oslogin."""
        with self.lock:
            items = {**metadata_of(self.project_metadata), key: str(value)}
            self.project_metadata["items"] = [{"key": key, "value": value} for key, value in items.items()]

    def publish_image(self, project, family, name):
        """Make a new image the newest of its family."""
        with self.lock:
            self.images.publish(project, family, name)

    # For the lab's hosts.

    def example_cluster(self):
        size = {"size": "n1-standard-2"}
        return {"project": self.project, "zone": "us-central1-a", "head": size, "pools": {"cpu": {**size, "count": 2}}}

    def public_address(self, machine):
        accesses = self.instances.records[machine.resource]["networkInterfaces"][0].get("accessConfigs") or [{}]
        return accesses[0].get("natIP")

    def exposure(self, machine):
        record, public = self.instances.records[machine.resource], self.public_address(machine)
        subnetwork = self.subnetworks.fetch(record["networkInterfaces"][0]["subnetwork"].removeprefix(LINK))
        outbound = public or (network.NAT_ADDRESS if self.routers.covers(subnetwork) else None)
        return Exposure(public, outbound, (self.firewalls.ingress(record),))

    def guest(self, machine):
        return guest.describe(self, self.instances.records[machine.resource])

    def guest_env(self):
        hosts = dict.fromkeys(["GCE_METADATA_HOST", "GCE_METADATA_IP"], self.metadata_host)
        return {"RAYFLEET_GCP_ENDPOINT": self.url, **hosts}

    def metadata(self, machine, request):
        with self.lock:
            return guest.answer(self, machine, request).freeze()

    # For the resource kinds.

    def switched_on(self, instance, key):
        """The instance's value of a metadata switch beats the project's."""
        values = {**metadata_of(self.project_metadata), **metadata_of(instance["metadata"])}
        return values.get(key, "").lower() in ("true", "1", "y", "yes")

    def page(self, call, rows, singular, view=lambda row: row):
        asked, aggregated = call.request.query, call.method == "aggregatedList"
        if asked.get("filter") and asked.get("orderBy") and not aggregated:
            raise discovery.invalid(
                "orderBy", asked["orderBy"], "Specifying both a list filter and sort order is not supported."
            )
        if not 0 <= int(asked.get("maxResults", 0)) <= 500:
            raise discovery.invalid("maxResults", asked["maxResults"], "Must be from 0 to 500.")
        size = min(int(asked.get("maxResults", 0)) or 500, self.settings.page_size)
        answer = {"kind": f"compute#{singular}{'Aggregated' if aggregated else ''}List"}
        if aggregated and (down := [f"zones/{zone}" for zone in self.settings.zones_down]):
            if asked.get("returnPartialSuccess") != "true":
                raise ApiError(503, "backendError", "The service is currently unavailable.")
            rows = [row for row in rows if not scope_of(row["selfLink"]).endswith(tuple(down))]
            answer["unreachables"] = down
        if asked.get("filter") and singular == "operation":
            self._charge_filter(self.settings.older_operations + len(rows))
        if asked.get("orderBy") == "creationTimestamp desc":
            rows, links = rows[::-1], [row["selfLink"] for row in reversed(rows)]
            rows = rows[links.index(LINK + asked["pageToken"]) + 1 :] if "pageToken" in asked else rows
        else:
            rows = sorted(
                (row for row in rows if row["selfLink"] > LINK + asked.get("pageToken", "")),
                key=lambda row: row["selfLink"],
            )
        rows = list(filter(query.predicate(asked.get("filter", "")), map(view, rows)))
        if len(rows) > size and call.request.paged:
            rows = rows[:size]
            answer["nextPageToken"] = rows[-1]["selfLink"].removeprefix(LINK)
        if not aggregated:
            return {**answer, **({"items": rows} if rows else {})}
        scopes = {}
        for row in rows:
            scope = scope_of(row["selfLink"]).split(f"/{call.project}/")[1]
            scopes.setdefault(scope, {last(call.path): []})[last(call.path)].append(row)
        zonal = singular not in ("subnetwork", "router", "address", "resourcePolicy")
        every = (
            [f"zones/{zone}" for zone in catalog.ZONES] if zonal else [f"regions/{name}" for name in catalog.REGIONS]
        )
        empty = {
            "warning": {"code": "NO_RESULTS_ON_PAGE", "message": "There are no results for this scope on this page."}
        }
        return {**answer, "items": {**dict.fromkeys(every, empty), **scopes}}

    def _charge_filter(self, passed_over):
        """Filters may pass over 750,000 items a minute, which are charged by the 10,000. No project can have more."""
        recent = [when for when in self._filter_charges if when > time.monotonic() - 60]
        self._filter_charges = recent + [time.monotonic()] * (passed_over // 10_000)
        if len(self._filter_charges) > 75:
            self._filter_charges = recent
            raise _rate_limited()

    # Serving.

    def _answer(self, request):
        time.sleep(self.settings.reply_delay)
        return super()._answer(request)

    def charges(self):
        return billing.charges(self)

    def _notice(self, machine):
        """The notice that was asked for, and then 30 s for the system to shut down."""
        record = self.instances.records[machine.resource]
        return int(dig(record, "scheduling.preemptionNoticeDuration.seconds", 0)) + self.default_notice

    def _evicted(self, machine):
        self.instances.evicted(machine)

    def _is_write(self, method, path):
        return method != "GET" and not path.endswith(("/wait", "testIamPermissions", "getIamPolicy", "OrgPolicy"))

    def _open(self, request):
        return self.access.sign_in(request) if request.path == "/token" else None

    def _authenticate(self, request):
        return self.access.authenticate(request)

    def _render(self, error):
        entry = {
            "message": error.message,
            "domain": "usageLimits" if "Exceeded" in error.code else "global",
            "reason": error.code,
        }
        body = {"code": error.status, "message": error.message, "errors": [entry]}
        if info := error.extra.get("info"):
            body["details"] = [{"@type": "type.googleapis.com/google.rpc.ErrorInfo", **info}]
        return Response(error.status, {"error": body})

    def _route(self, request):
        if self.spend("project", 100, 20):
            raise _rate_limited()
        if (prices := billing.answer(self, request)) is not None:
            return Response(200, prices)
        if response := objects.answer(self, request):
            return response
        for service in (self.services, self.iam):
            if (other := service.answer(request)) is not None:
                return Response(200, other)
        self.services.require(request, "compute")
        fields = request.query.get("fields", "")
        discovery.check_selection(request, request.path.removeprefix(_ROOT), query.selection_of(fields))
        return Response(200, query.partial(self._dispatch(request), fields))

    def _dispatch(self, request):
        path = request.path.removeprefix(_ROOT)
        name, values, body = discovery.match(request, path)
        resource, method = name.split(".")
        if "project" not in values:
            raise _not_modelled(name)
        call = Call(request, method, path, values, body)
        self._check_place(call, resource)
        if method in POLICY_METHODS and resource in self.kinds:
            target = self.kinds[resource].target(call)["selfLink"].removeprefix(LINK)
            return self.iam.serve_policy(request, method, body, target, f"compute.{resource}")
        permission = _PERMISSIONS.get(name, f"{resource}.{_VERBS.get(method, method)}")
        if permission and call.project not in catalog.IMAGE_PROJECTS:
            call.require(permission)
        kind = self.operations if resource.endswith("Operations") else self.kinds.get(resource)
        function = (
            bulk.insert if name in ("instances.bulkInsert", "regionInstances.bulkInsert") else lookups.METHODS.get(name)
        )
        handler = functools.partial(function, self) if function else getattr(kind, f"api_{method.lower()}", None)
        if not handler:
            raise _not_modelled(name)
        return self._once(request, path, lambda: handler(call))

    def _check_place(self, call, resource):
        public = call.project in catalog.IMAGE_PROJECTS and resource == "images" and call.request.method == "GET"
        if call.project not in (self.project, self.host_project) and not public:
            raise not_found(f"projects/{call.project}")
        for field, known in (("zone", catalog.ZONES), ("region", catalog.REGIONS)):
            if field in call.values and call.values[field] not in known:
                if resource == f"{field}s":
                    raise not_found(call.path)
                raise discovery.invalid(field, call.values[field], f"Unknown {field}.")

    def _once(self, request, path, action):
        """A repeated requestId gets the first call's operation."""
        request_id = request.query.get("requestId")
        if request_id is None:
            return action()
        if not re.fullmatch(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", request_id, re.I) or not request_id.strip(
            "0-"
        ):
            raise discovery.invalid("requestId", request_id, "Must be a UUID that is not zero.")
        key = request.method, path, request_id
        if key in self._answers:
            return self.operations.fetch(self._answers[key]["selfLink"].removeprefix(LINK))
        self._answers[key] = action()
        return self._answers[key]


def _rate_limited():
    return ApiError(403, "rateLimitExceeded", "Rate Limit Exceeded")


def _not_modelled(name):
    return ApiError(400, "notModelled", f"The stand-in does not model compute.{name}.")
