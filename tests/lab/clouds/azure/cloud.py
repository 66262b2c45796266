"""The Azure stand-in: routing, paging and throttling, and what tests may ask of it."""

from __future__ import annotations

import json
import re
import time
from dataclasses import dataclass
from urllib.parse import quote, urlencode

from ..base import Settings, StandIn, dig
from ..machines import Guest
from ..web import ApiError, Request, Response
from . import aks, billing, catalog, images, lookups, management, metadata, network, profiles, storage, subscription
from .access import ROLES, Access, Caller, new_id
from .arm import error_body, group_of, parent_of
from .scale_sets import ScaleSets
from .stacks import Stacks
from .vms import Extensions, VirtualMachines

_PRICES = "/api/retail/prices"
_READING_POSTS = ("/retrievebootdiagnosticsdata", "/listclusterusercredential")


@dataclass(frozen=True)
class AzureSettings(Settings):
    poll_after: int | None = None  # the Retry-After of operations
    nic_hold: float = 0  # how long a refused VM keeps its interface; 180 s on Azure
    shutdown_delay: float = 2  # seconds for which a booted guest goes on once its deallocation is accepted
    inherit_tags: bool = False  # whether a scale set's VMs get its tags, which Azure does not promise
    registration_delay: float = 0.2  # seconds for which a resource provider is Registering
    name_hold: int = 0  # how many requests for a deleted resource group's name are still refused
    list_lag: float = 0  # seconds for which a group's list of everything still shows what was deleted
    stale_capacity: bool = False  # evictions and a scale set's own delete leave its capacity as it was
    reported_capacity: int | None = None  # what scale sets give as their capacity, whatever it is
    endpoint_in_guests: bool = False  # VMs get the API's address in their environment, as releases to 0.2.0 need
    subscription_state: str = "Enabled"
    empty_subscriptions: tuple = ()  # the ids of more subscriptions, which everybody can list and nobody can write to


class Azure(StandIn):
    name = "azure"
    settings = AzureSettings()
    controls = (
        *StandIn.controls,
        *("restrict", "publish_image", "deprecate_image", "accept_terms", "post_event", "cancel_event"),
        *("add_aks", "allocatable", "realistic"),
    )

    def __init__(self, folder, **options):
        super().__init__(folder, **options)
        self.subscription = new_id()
        self.root = f"/subscriptions/{self.subscription}"
        self.access = Access(self)
        self.owner = self.access.add("owner", [("Owner", self.root)])
        self.providers = subscription.Providers(self)
        self.removed = {}  # by lower-case id: when a resource went, and its record
        self.created = {}  # by lower-case id: when a resource was made
        self.marketplace = catalog.marketplace()
        self.operations, self.restricted, self.incarnations, self.terms = {}, {}, {}, set()
        self.events = {}  # by id: a posted Scheduled Event, and the machines that see it
        families = sorted({size.family for size in catalog.SIZES.values()})
        self.quotas = dict.fromkeys(["cores", "lowPriorityCores", *families, "PublicIPAddresses"], 100_000)
        # In an order in which they can be deleted.
        self.kinds = {}
        self.assignments = self._add(management.RoleAssignments)
        self.stacks = self._add(Stacks)
        self.autoscale = self._add(management.AutoscaleSettings)
        self.node_pools = self._add(aks.NodePools)
        self.aks = self._add(aks.Clusters)
        self.scale_sets = self._add(ScaleSets)
        self.vm_kind = self._add(VirtualMachines)
        self.extensions = self._add(Extensions)
        self.nics = self._add(network.Interfaces)
        self.disks = self._add(images.Disks)
        self.subnets = self._add(network.Subnets)
        self.networks = self._add(network.VirtualNetworks)
        self.gateways = self._add(network.NatGateways)
        self.addresses = self._add(network.PublicAddresses)
        self.security_groups = self._add(network.SecurityGroups)
        self.versions = self._add(images.Versions)
        self.definitions = self._add(images.Definitions)
        self.galleries = self._add(images.Galleries)
        self.images = self._add(images.Images)
        self.identities = self._add(management.Identities)
        self.containers = self._add(storage.Containers)
        self.objects = {}  # by container and name
        self.blob_services = self._add(storage.BlobServices)
        self.storage_accounts = self._add(storage.Accounts)
        self.groups = self._add(management.Groups)
        self.env = {
            **self._shared_env,
            **self._credentials(self.owner),
            "AZURE_TENANT_ID": self.access.tenant,
            "AZURE_SUBSCRIPTION_ID": self.subscription,
            "AZURE_AUTHORITY_HOST": self.url,
            "AZURE_CONFIG_DIR": str(self.folder / "azure-cli"),
            "RAYFLEET_AZURE_PRICES_URL": self.url + _PRICES,
            "RAYFLEET_AZURE_ENDPOINT": self.url,
            **self.guest_env(),
        }

    def _add(self, kind):
        return self.kinds.setdefault(kind.type.lower(), kind(self))

    @staticmethod
    def _credentials(caller):
        return {"AZURE_CLIENT_ID": caller.client_id, "AZURE_CLIENT_SECRET": caller.secret}

    # For tests and labctl.

    def new_account(self):
        """Make the subscription a new one: no provider registered, small quotas, and the old series barred."""
        with self.lock:
            subscription.make_new(self)

    def realistic(self):
        """Switch on, in short form, each delay and lag that Azure has and that the stand-in leaves out by default."""
        return self.configure(
            **{"operation_delay": 0.3, "poll_after": 1, "rights_delay": 5, "nic_hold": 5, "list_lag": 5},
            **{"boot_delay": max(self.settings.boot_delay, 1), "name_hold": 2, "page_size": 10, "stale_capacity": True},
        )

    def resources(self):
        """Everything that users have made."""
        with self.lock:
            return [
                {
                    "type": kind.type,
                    "name": record["name"],
                    "spot": profiles.is_spot(record["properties"]),
                    "id": record["id"],
                }
                for kind in reversed(self.kinds.values())
                for record in kind.records.values()
                if not kind.child or kind is self.node_pools
            ]

    def call(self, method, path, body=None):
        """Call the API as the owner, past the log, faults, throttles and paging, and wait for the result."""
        path = path if path.lower().startswith("/subscriptions/") else self.root + path
        with self.lock:
            request = Request.parse(method.upper(), path, body=body, caller=self.owner, paged=False)
            response, operation = self.begin(request)
            if operation:
                self.lock.wait_for(lambda: operation.ended)
                if operation.error:
                    raise operation.error
                return self.call("GET", path) if method.upper() in ("PUT", "PATCH") else None
            return json.loads(response.body or "null")

    def throttle(self, method, path, times=1, retry_after=1):
        """Answer the next matching calls with 429."""
        self._add_fault(method, path, _too_many(retry_after), times)

    def add_caller(self, name, roles):
        """Add a service principal with roles, as a list or as a map to scopes, and return its environment."""
        grants = roles.items() if isinstance(roles, dict) else [(role, self.root) for role in roles]
        grants = [(role, scope) for role, its in grants for scope in ([its] if isinstance(its, str) else its)]
        full = [(role, scope if scope.startswith("/subscriptions/") else self.root + scope) for role, scope in grants]
        return self._credentials(self.access.add(name, full))

    def add_bucket(self, name, account="labstore", group="storage"):
        """Add a container, which holds only JSON, with its account and group. Return its path for ray_storage_path."""
        place, its = {"location": "westus2"}, f"/resourceGroups/{group}/providers/{storage.Accounts.type}/{account}"
        if not self.groups.find(f"{self.root}/resourceGroups/{group}"):
            self.call("PUT", f"/resourceGroups/{group}", place)
        self.call("PUT", its, place)
        self.call("PUT", f"{its}/blobServices/default/containers/{name}", {})
        return f"abfss://{name}@{account}.blob.core.windows.net"

    def add_aks(self, name="my-aks", group="my-group", kubeconfig=None, **system_pool):
        """Add an AKS cluster with a system pool, which hands out the file `kubeconfig`. Return its id."""
        place, its = {"location": "westus2"}, f"{self.root}/resourceGroups/{group}"
        if not self.groups.find(its):
            self.call("PUT", its, place)
        its += f"/providers/{self.aks.type}/{name}"
        pool = {"name": "system", "mode": "System", "count": 2, "vmSize": "Standard_D4s_v6", **system_pool}
        properties = {"dnsPrefix": name, "agentPoolProfiles": [pool]}
        self.call("PUT", its, {**place, "identity": {"type": "SystemAssigned"}, "properties": properties})
        self.aks.kubeconfigs[its.lower()] = kubeconfig
        return its

    def allocatable(self, pool):
        """The bytes of memory that pods may ask for on a node of this AKS node pool."""
        with self.lock:
            return next(aks.allocatable(each) for each in self.node_pools.records.values() if each["name"] == pool)

    def may(self, name, action, scope):
        """Whether one of a VM's identities may do an action at a scope."""
        with self.lock:
            identity = self.vm_kind.find(self.machine(name).resource).get("identity", {})
            principals = [
                each.get("principalId") for each in (identity, *dig(identity, "userAssignedIdentities", {}).values())
            ]
            scope = scope if scope.startswith("/subscriptions/") else self.root + scope
            return any(self.access.allows(Caller(name, object_id=each), action, scope) for each in principals)

    def post_event(self, type, names, notice=900, duration=-1, status="Scheduled", seen_by=None, source="Platform"):
        """Announce a Scheduled Event, such as Freeze or Reboot, and return its id. Nothing happens to the VMs.

        The VMs that it names see it, and the rest of their scale sets. So do those in `seen_by`.
        """
        names, seen_by = ([each] if isinstance(each, str) else list(each or []) for each in (names, seen_by))
        with self.lock:
            event = metadata.event(new_id().upper(), type, names, time.time() + notice, duration, status)
            event["EventSource"] = source
            self.events[event["EventId"]] = event, [each for each in self.live.values() if each.name in names + seen_by]
            return event["EventId"]

    def cancel_event(self, event_id):
        """Take a posted event away, as when it is cancelled or over."""
        with self.lock:
            if not self.events.pop(event_id, None):
                raise ValueError(f"there is no event {event_id}")

    def restrict(self, size, zones=None):
        """Close a size to this subscription, in some zones or everywhere."""
        self.restricted[profiles.find_size(size).name.lower()] = [str(zone) for zone in zones or []]

    def publish_image(self, urn):
        """Add a version, publisher:offer:sku:version, to the marketplace."""
        name, version = urn.lower().rsplit(":", 1)
        image = self.marketplace.setdefault(name, catalog.Image())
        image.versions = sorted([*image.versions, version], key=catalog.version_order)

    def deprecate_image(self, urn, scheduled=False):
        """Withdraw a version, publisher:offer:sku:version, from the marketplace, or only announce that."""
        name, version = urn.lower().rsplit(":", 1)
        self.marketplace[name].states[version] = "ScheduledForDeprecation" if scheduled else "Deprecated"

    def accept_terms(self, publisher, offer, plan):
        """Accept a marketplace plan's terms for the subscription."""
        self.terms.add((publisher.lower(), offer.lower(), plan.lower()))

    # For the lab's hosts.

    def example_cluster(self):
        size = {"size": "Standard_D2s_v6"}
        return {"location": "westus2", "head": size, "pools": {"cpu": {**size, "count": 2}}}

    def exposure(self, machine):
        reference = self.vm_kind.find(machine.resource)["properties"]["networkProfile"]["networkInterfaces"][0]
        return self.nics.exposure(self.nics.find(reference["id"]))

    def guest(self, machine):
        profile = self.vm_kind.find(machine.resource)["properties"]["osProfile"]
        keys = dig(profile, "linuxConfiguration.ssh.publicKeys", [])
        return Guest({profile["adminUsername"]: [key["keyData"].strip() for key in keys]})

    def guest_env(self):
        return {
            **({"RAYFLEET_AZURE_ENDPOINT": self.url} if self.settings.endpoint_in_guests else {}),
            "AZURE_POD_IDENTITY_AUTHORITY_HOST": f"http://{self.metadata_host}",
        }

    def metadata(self, machine, request):
        with self.lock:
            return metadata.answer(self, machine, request).freeze()

    # For the resource kinds.

    def find(self, resource_id):
        return next(filter(None, (kind.find(resource_id) for kind in self.kinds.values())), None)

    def begin(self, request):
        """The answer to a request from within the cloud, and its long operation, if it has one."""
        response = self._dispatch(request).freeze()
        self.changed()
        link = response.headers.get("Azure-AsyncOperation") or response.headers.get("Location")
        return response, link and self.operations[link.split("?")[0].rsplit("/", 1)[1]]

    def poll_headers(self):
        return {"Retry-After": self.settings.poll_after} if self.settings.poll_after else {}

    def page(self, rows, request, view=lambda row: row, key=lambda row: row["id"].lower()):
        rows = sorted((row for row in rows if key(row) > request.query.get("$skiptoken", "")), key=key)
        size = self.settings.page_size if request.paged else len(rows)
        answer = {"value": [view(row) for row in rows[:size]]}
        if len(rows) > size:
            query = urlencode({**request.query, "$skiptoken": key(rows[size - 1])}, quote_via=quote, safe="$")
            answer["nextLink"] = f"{self.url}{quote(request.path)}?{query}"
        return answer

    # Serving.

    def _evicted(self, machine):
        self.vm_kind.evicted(machine)

    def _is_write(self, method, path):
        return method not in ("GET", "HEAD") and not path.lower().endswith(_READING_POSTS)

    def _open(self, request):
        return self.access.sign_in(request)

    def _authenticate(self, request):
        return None if request.path.startswith((_PRICES, "/bootdiagnostics/")) else self.access.authenticate(request)

    def _render(self, error):
        return Response(error.status, {"error": error_body(error)}, dict(error.headers))

    def _route(self, request):
        if request.path == _PRICES:
            return self._prices(request)
        if not request.caller:
            found = [machine for machine in self.live.values() if machine.id in request.path]
            return Response(200, self.serial_log(found[0])) if found else Response(404)
        if request.path.startswith(storage.BLOBS):
            return storage.answer_blob(self, request)
        if not re.fullmatch(r"\d{4}-\d\d-\d\d(-preview)?", request.query.get("api-version", "")):
            raise ApiError(400, "MissingApiVersionParameter", "The api-version query parameter is required.")
        self._limit_rate(request)
        return self._dispatch(request)

    def charges(self):
        return billing.charges(self)

    def _prices(self, request):
        rows, skip = billing.prices(request.query.get("$filter", "")), int(request.query.get("$skip", 0))
        end = skip + self.settings.page_size
        link = f"{self.url}{_PRICES}?{urlencode({**request.query, '$skip': end})}" if end < len(rows) else None
        items = rows[skip:end]
        return Response(200, {"BillingCurrency": "USD", "Items": items, "NextPageLink": link, "Count": len(items)})

    def _limit_rate(self, request):
        path, reading = request.path.lower(), request.method in ("GET", "HEAD")
        verb = "read" if reading else "delete" if request.method == "DELETE" else "write"
        limits = [((request.caller.object_id, verb), *((250, 25) if reading else (200, 10)))]
        if "/operations/" in path:
            limits.append((path, 45, 15 / 60))
        elif match := re.match(r".*/microsoft\.compute/virtualmachine(scaleset)?s/[^/]+", path):
            limits.append(((match[0], reading), *((36, 12 / 60) if reading else (12, 4 / 60))))
        for limit in limits:
            if wait := self.spend(*limit):
                raise _too_many(wait)

    def _dispatch(self, request):
        request.path = re.sub("/+", "/", request.path).rstrip("/")
        if (listed := subscription.answer_for_tenant(self, request)) is not None:
            return Response(200, listed)
        match = re.fullmatch(r"/subscriptions/([^/]+)(.*)", request.path, re.I)
        if match and match[1].lower() != self.subscription:
            raise ApiError(404, "SubscriptionNotFound", f"The subscription '{match[1]}' could not be found.")
        result = match and (self._lookup(request, match[2]) or self._resource(request))
        if result is None:
            raise ApiError(404, "InvalidResourceType", f"The stand-in does not model {request.method} {request.path}.")
        return result if isinstance(result, Response) else Response(200, result)

    def _lookup(self, request, rest):
        for methods, pattern, action, handler in lookups.ROUTES:
            if request.method in methods.split() and (match := re.fullmatch(pattern, rest, re.I)):
                if action:
                    self.access.require(request.caller, action, self.root)
                return Response(200, handler(self, request, *match.groups()))
        if request.method != "GET":
            return None
        if match := re.fullmatch(r"/providers/Microsoft.Resources/operations/(.*)", rest):
            return self._poll(self.operations[match[1]], request)
        if match := re.fullmatch(r"(.*)/providers/Microsoft.Authorization/permissions", rest, re.I):
            if match[1]:
                self.groups.fetch(group_of(request.path))
            roles = self.access.roles(request.caller, self.root + match[1])
            return {"value": [{"actions": ROLES[role][1], "notActions": ROLES[role][2]} for role in roles]}
        if match := re.fullmatch(r".*/providers/Microsoft.Authorization/roleDefinitions/([^/]+)", rest, re.I):
            for name, (role_id, actions, not_actions) in ROLES.items():
                if role_id == match[1].lower():
                    permissions = [{"actions": actions, "notActions": not_actions}]
                    return {
                        "id": request.path,
                        "name": role_id,
                        "properties": {"roleName": name, "permissions": permissions},
                    }
        if match := re.fullmatch(r"(/resourceGroups/[^/]+)?/resources", rest, re.I):
            return self._list_everything(self.root + (match[1] or ""), request)
        return None

    def _poll(self, operation, request):
        if "monitor" not in request.query:
            return Response(200, operation.view(), {} if operation.ended else self.poll_headers())
        if not operation.ended:
            return Response(202, None, {"Location": f"{operation.url}&monitor=true", **self.poll_headers()})
        return self._render(operation.error) if operation.error else Response(200)

    def _readable(self, kind, scope, request):
        """A list leaves out what the caller may not read."""
        records, action = kind.under(scope), _action(kind, "read")
        if self.access.allows(request.caller, action, scope):
            return records
        return [record for record in records if self.access.allows(request.caller, action, record["id"])]

    def _list_everything(self, scope, request):
        if scope != self.root:
            self.access.require(request.caller, _action(self.groups, "read"), scope)
            self.groups.fetch(scope)
        hidden = self.groups, self.assignments
        kinds = [kind for kind in self.kinds.values() if not kind.child and kind not in hidden]
        since, types = time.time() - self.settings.list_lag, {kind.type for kind in kinds}
        lagging = [
            record
            for key, (when, record) in self.removed.items()
            if when > since and record["type"] in types and key.startswith(f"{scope.lower()}/") and not self.find(key)
        ]
        rows = _filtered([row for kind in kinds for row in self._readable(kind, scope, request)] + lagging, request)
        shown = {"id", "name", "type", "location", "sku", "zones", "managedBy", "identity", "plan", "tags"}
        # The specification: when filtering by a tag, the tags are not returned.
        shown -= {"tags"} if "tagname" in request.query.get("$filter", "").lower() else set()
        shown |= {"createdTime"} & set(request.query.get("$expand", "").split(","))
        rows = [{**row, "createdTime": self.created[row["id"].lower()]} for row in rows]
        return self.page(rows, request, lambda row: {key: value for key, value in row.items() if key in shown})

    def _resource(self, request):
        """Serve a collection, a resource, or an action on a resource."""
        path, method = request.path, request.method
        split = path.lower().rfind("/providers/")
        if split < 0:
            scope, namespace, parts = self.root, "Microsoft.Resources", path.split("/")[3:]
        else:
            scope, (namespace, *parts) = path[:split], path[split:].split("/")[2:]
        kind, action = self.kinds.get("/".join([namespace, *parts[::2]]).lower()), None
        if not kind and len(parts) % 2 and len(parts) > 1:
            kind, action = self.kinds.get("/".join([namespace, *parts[:-1:2]]).lower()), parts[-1]
            path = path.rsplit("/", 1)[0]
        listing = len(parts) % 2 and not action
        verbs = {"GET": "read", "HEAD": "read", "PUT": "write", "PATCH": "write", "DELETE": "delete"}
        handler = action and getattr(kind, f"{method}_{action}".lower(), None)
        if not kind or (listing and method != "GET") or not (handler if action else method in verbs):
            return None
        if listing and scope == self.root and kind is not self.assignments:
            records = self._readable(kind, scope, request)
            records = _filtered(records, request) if kind is self.groups else kind.select(records, request)
            return self.page(records, request, lambda record: kind.view(record, request))
        self.access.require(request.caller, _action(kind, verbs.get(method, f"{action}/action")), path)
        self.providers.require(request)
        self._check_parents(scope, path, len(parts) - bool(action), request)
        if listing:
            records = kind.listed(scope, request) if kind is self.assignments else kind.under(path)
            return self.page(kind.select(records, request), request, lambda record: kind.view(record, request))
        if handler:
            return handler(kind.fetch(path), request)
        if method == "HEAD":
            return Response(204 if kind.find(path) else 404)
        return kind.view(kind.fetch(path), request) if method == "GET" else getattr(kind, method.lower())(path, request)

    def _check_parents(self, scope, path, depth, request):
        if scope != self.root:
            group = self.groups.fetch(group_of(scope))
            if request.method in ("PUT", "PATCH") and group["properties"]["provisioningState"] == "Deleting":
                message = f"The resource group '{group['name']}' is in deprovisioning state."
                raise ApiError(409, "ResourceGroupBeingDeleted", message)
        parent = path.rsplit("/", 1)[0] if depth % 2 else parent_of(path)
        if depth > 2 and not self.find(parent):
            message = f"The Resource '{parent.split('/providers/')[-1]}' was not found."
            raise ApiError(404, "ResourceNotFound" if request.method == "GET" else "ParentResourceNotFound", message)


def _action(kind, verb):
    return f"{kind.type.replace('/resourceGroups', '/subscriptions/resourceGroups')}/{verb}"


def _too_many(retry_after):
    message = f"The server rejected the request because too many requests have been received. Wait {retry_after} s."
    return ApiError(429, "TooManyRequests", message, {"Retry-After": retry_after} if retry_after else {})


def _filtered(rows, request):
    expression = request.query.get("$filter")
    if not expression:
        return rows
    if match := re.fullmatch(r"tagName eq '([^']*)'(?: and tagValue eq '([^']*)')?", expression, re.I):
        name, value = match[1].lower(), match[2]
        return [r for r in rows if any(k.lower() == name and value in (None, v) for k, v in r.get("tags", {}).items())]
    if match := re.fullmatch(r"(resourceType|name|location) eq '([^']*)'", expression):
        return [row for row in rows if row[match[1].replace("resourceType", "type")].lower() == match[2].lower()]
    raise ApiError(400, "InvalidFilterInQueryString", f"Invalid $filter '{expression}' specified in the query string.")
