"""The only file that touches Azure's management SDKs. Wire JSON goes in and comes out, and errors are AzureError."""

from __future__ import annotations

import importlib
import itertools
import logging
import os
import re
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, ClassVar, NamedTuple

from .._cloud import calls, sdk
from .._cloud.data import Json
from .._cloud.model import CloudError, suppress_status
from . import login
from .errors import AzureError

_CLIENTS = {
    "compute": ("azure.mgmt.compute", "ComputeManagementClient"),
    "resource": ("azure.mgmt.resource.resources", "ResourceManagementClient"),
    "network": ("azure.mgmt.network", "NetworkManagementClient"),
    "monitor": ("azure.mgmt.monitor", "MonitorManagementClient"),
}
# Listing a cluster's VMs and their addresses uses plain JSON. An SDK's models take two seconds to read a thousand VMs
# into, `status` need not import the network SDK, and the head does not install it.
PLAIN_API = {
    "compute": {"api-version": "2024-11-01"},
    "network": {"api-version": "2024-05-01"},
    "stacks": {"api-version": "2024-03-01"},
}
# Azure says "not now" with these. A NIC stays reserved for 180 seconds after a refused VM.
_BUSY = frozenset(
    {
        *("AnotherOperationInProgress", "NicReservedForAnotherVm", "ReferencedResourceNotProvisioned"),
        *("RetryableError", "SubscriptionNotRegistered", "ConflictingConcurrentWriteNotAllowed"),
    }
)
_BUSY_SECONDS = 240
_THROTTLED_SECONDS = 300
_REGISTER_SECONDS = 900
_UNREGISTERED = "MissingSubscriptionRegistration"
_PROVIDERS_API = {"api-version": "2021-04-01"}
# Azure refuses a registration while another is under way.
_REGISTERING = threading.Lock()


class Kind(NamedTuple):
    type: str
    client: str
    operations: str
    noun: str


VM = Kind("Microsoft.Compute/virtualMachines", "compute", "virtual_machines", "VM")
SET = Kind("Microsoft.Compute/virtualMachineScaleSets", "compute", "virtual_machine_scale_sets", "scale set")
DISK = Kind("Microsoft.Compute/disks", "compute", "disks", "disk")
IMAGE = Kind("Microsoft.Compute/images", "compute", "images", "managed image")
VNET = Kind("Microsoft.Network/virtualNetworks", "network", "virtual_networks", "virtual network")
SUBNET = Kind("Microsoft.Network/virtualNetworks/subnets", "network", "subnets", "subnet")
NSG = Kind("Microsoft.Network/networkSecurityGroups", "network", "network_security_groups", "security group")
NAT = Kind("Microsoft.Network/natGateways", "network", "nat_gateways", "NAT gateway")
IP = Kind("Microsoft.Network/publicIPAddresses", "network", "public_ip_addresses", "public address")
NIC = Kind("Microsoft.Network/networkInterfaces", "network", "network_interfaces", "network interface")
AUTOSCALE = Kind("Microsoft.Insights/autoscalesettings", "monitor", "autoscale_settings", "autoscale setting")
STACK = Kind("Microsoft.Resources/deploymentStacks", "stacks", "", "deployment stack")


@cache
def _transport(process: int) -> Any:
    """Kept, with room for a whole round of calls. A task that Ansible forks must not share its parent's."""
    from azure.core.pipeline.transport import RequestsTransport
    from requests.adapters import HTTPAdapter

    transport: Any = RequestsTransport(connection_timeout=20, read_timeout=120)
    transport.open()
    retries = transport.session.get_adapter("https://").max_retries
    transport.session.mount("https://", HTTPAdapter(pool_maxsize=64, max_retries=retries))
    return transport


def _retry_policy() -> Any:
    """The SDK's own, but a throttle is waited out: callers share a resource's allowance, and may lose many turns."""
    from azure.core.exceptions import HttpResponseError
    from azure.core.pipeline.policies import RetryPolicy

    class Patient(RetryPolicy):
        def send(self, request: Any) -> Any:
            response: Any = super().send(request)
            # The SDK would register the provider by itself, and then wait for that in silence and for ever.
            if response.http_response.status_code == 409 and _UNREGISTERED.encode() in response.http_response.read():
                raise HttpResponseError(response=response.http_response)
            return response

        def increment(self, settings: dict[str, Any], response: Any = None, error: Exception | None = None) -> bool:
            answer = getattr(response, "http_response", None)
            if answer is not None and answer.status_code == 429 and self.get_retry_after(response):
                return bool(time.monotonic() < settings.setdefault("deadline", time.monotonic() + _THROTTLED_SECONDS))
            return super().increment(settings, response, error)

    return Patient(retry_status=6)


def _wire(model: Any) -> Any:
    if isinstance(model, list):
        return [_wire(item) for item in model]
    return model.serialize(keep_readonly=True) if hasattr(model, "serialize") else model.as_dict()


@contextmanager
def _translated(doing: str) -> Iterator[None]:
    from azure.core.exceptions import AzureError as SdkError

    try:
        yield
    except SdkError as error:
        response = getattr(error, "response", None)
        if response is None:
            raise CloudError(f"Azure could not be reached to {doing}: {error}") from error
        raise _error(doing, response) from error


def _error(doing: str, response: Any) -> AzureError:
    try:
        body = response.json()
        return AzureError(doing, body.get("error") or body, response.status_code)
    except (ValueError, AttributeError):
        return AzureError(doing, {"code": response.status_code, "message": response.reason}, response.status_code)


def _operation_of(answer: Any) -> str:
    location = answer.headers.get("Location") if answer.status_code == 202 else None
    return str(answer.headers.get("Azure-AsyncOperation") or location or "")


def _has_ended(operation: Any, doing: str) -> bool:
    body = operation.json() if operation.content else {}
    status = str(body.get("status", "InProgress" if operation.status_code == 202 else "Succeeded")).lower()
    if status in ("failed", "canceled"):
        raise AzureError(doing, body.get("error") or {"code": status})
    return status == "succeeded"


def register_command(namespace: str, subscription: str) -> str:
    return f"az provider register --namespace {namespace} --subscription {subscription} --wait"


def _when_free(call: Callable[[], object], busy: Collection[str] = _BUSY) -> None:
    began = time.monotonic()
    for attempt in itertools.count(1):
        try:
            call()
            return
        except AzureError as error:
            if error.codes.isdisjoint(busy) or time.monotonic() - began > _BUSY_SECONDS:
                raise
            time.sleep(min(0.25 * attempt, 5))


def _is_absent(error: AzureError) -> bool:
    return error.status == 404 and "SubscriptionNotFound" not in error.codes


class Arm:
    """Resource Manager, for one resource group. Safe to share between threads."""

    libraries: ClassVar[Mapping[str, tuple[str, str]]] = _CLIENTS
    needs: Iterable[str] = _CLIENTS
    requirements = "requirements-azure.txt"

    def __init__(
        self,
        group: str,
        subscription: str | None = None,
        auth: str = "auto",
        client_id: str | None = None,
        endpoint: str = "",
    ) -> None:
        modules = ("azure.identity", *(self.libraries[name][0] for name in self.needs))
        sdk.require(modules, "The Azure SDK is missing", self.requirements)
        # Before any thread can: these import each other, and a thread could get one that is half made.
        for module in ("azure.core", "azure.core.rest", "azure.core.pipeline.policies"):
            importlib.import_module(module)
        self._transport = _transport(os.getpid())
        how = login.method(auth)
        self.subscription = login.subscription(subscription)
        self._credential = login.Credential(how, self.subscription, client_id)
        self.group = group
        self.endpoint = endpoint or login.endpoint(how)
        self._clients: dict[str, Any] = {}
        self._lock = threading.Lock()
        # The SDK would print each failure that we report.
        if not logging.getLogger("azure").handlers:
            logging.getLogger("azure").addHandler(logging.NullHandler())

    def client(self, name: str, subscription: str | None = None) -> Any:
        """An SDK client, imported when first needed. All share their connections."""
        subscription = subscription or self.subscription
        with self._lock:
            if (key := f"{name} {subscription}") not in self._clients:
                module, class_name = self.libraries[name]
                self._clients[key] = getattr(importlib.import_module(module), class_name)(
                    self._credential,
                    subscription,
                    base_url=self.endpoint,
                    credential_scopes=[f"{self.endpoint}/.default"],
                    transport=self._transport,
                    retry_policy=_retry_policy(),
                )
            return self._clients[key]

    def preload(self) -> None:
        """Import the other SDKs of a run. The lock is not held meanwhile, so calls through compute go on."""
        self.client("compute")
        for name in ("resource", "network"):
            importlib.import_module(self.libraries[name][0])

    def principal(self) -> str:
        return login.principal(self._credential.get_token(f"{self.endpoint}/.default").token)

    def operations(self, kind: Kind) -> Any:
        return getattr(self.client(kind.client), kind.operations)

    @property
    def home(self) -> str:
        return f"/subscriptions/{self.subscription}"

    @property
    def group_id(self) -> str:
        return f"{self.home}/resourceGroups/{self.group}"

    def id(self, kind: Kind, name: str) -> str:
        return f"{self.group_id}/providers/{kind.type}/{name}"

    def rest(self, doing: str, method: str, path: str, query: Json | None, body: Json | None = None) -> Json | None:
        """A call that is not worth the time and space of another SDK. None if there is nothing at `path`."""
        from azure.core.rest import HttpRequest

        with _translated(doing):
            answer = self.client("compute").send_request(HttpRequest(method, path, params=query, json=body))
        if answer.status_code >= 400:
            error = _error(doing, answer)
            if method == "PUT" or not _is_absent(error):
                raise error
            return None
        return dict(answer.json()) if answer.content else {}

    def rest_list(self, what: str, path: str, query: Json) -> Any:
        """Every page of such a list; None if its scope does not exist."""
        page = self.rest(f"read {what}", "GET", path, query)
        if page is None:
            return None
        items = page.get("value", [])
        while page and page.get("nextLink"):
            page = self.rest(f"read {what}", "GET", page["nextLink"], None)
            items += (page or {}).get("value", [])
        return items

    def read(self, what: str, call: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """One resource, or every page of a list; None if it does not exist."""
        try:
            with _translated(f"read {what}"):
                result = call(*arguments, **options)
                return _wire(list(result) if hasattr(result, "by_page") else result)
        except AzureError as error:
            if _is_absent(error):
                return None
            raise

    def get(self, kind: Kind, name: str, **options: Any) -> Json | None:
        return self.read(f"the {kind.noun} {name}", self.operations(kind).get, self.group, name, **options)

    def get_plain(self, kind: Kind, name: str) -> Json | None:
        """As `get`, without the SDK of that kind."""
        return self.rest(f"read the {kind.noun} {name}", "GET", self.id(kind, name), PLAIN_API[kind.client])

    def write_plain(self, doing: str, method: str, kind: Kind, path: str, body: Json | None = None) -> None:
        """A write without the SDK of that kind, which returns once it has taken effect.

        It may change this machine's own way out, which silently breaks open connections. So none is used twice.
        """
        from azure.core.rest import HttpRequest

        def send(verb: str, url: str, **content: Any) -> Any:
            self._transport.session.close()
            with _translated(doing):
                answer = self.client("compute").send_request(HttpRequest(verb, url, **content), read_timeout=15)
            if answer.status_code >= 400:
                raise _error(doing, answer)
            return answer

        def write() -> None:
            answer = send(method, path, params=PLAIN_API[kind.client], json=body)
            if handle := _operation_of(answer):
                calls.until(lambda: _has_ended(send("GET", handle), doing), f"Azure to {doing}", _BUSY_SECONDS)

        try:
            _when_free(write)
        finally:
            self._transport.session.close()

    def _send_plain(self, doing: str, method: str, kind: Kind, name: str, body: Json | None, headers: Json) -> Any:
        from azure.core.rest import HttpRequest

        request = HttpRequest(method, self.id(kind, name), params=PLAIN_API[kind.client], json=body, headers=headers)
        with _translated(doing):
            answer = self.client("compute").send_request(request)
        if answer.status_code >= 400:
            raise _error(doing, answer)
        return answer

    def create_plain(self, kind: Kind, name: str, body: Json) -> Json | None:
        """The resource, which may not be ready yet. None if it existed, and then this may have overwritten it."""
        answer = self._send_plain(f"create the {kind.noun} {name}", "PUT", kind, name, body, {"If-None-Match": "*"})
        return dict(answer.json()) if answer.status_code == 201 else None

    def change_plain(self, method: str, kind: Kind, found: Json, body: Json | None) -> None:
        """It fails with the status 412 if the resource has changed since it was `found`."""
        doing = f"{'delete' if method == 'DELETE' else 'update'} the {kind.noun} {found['name']}"

        def write() -> None:
            answer = self._send_plain(doing, method, kind, found["name"], body, {"If-Match": found["etag"]})
            self.wait(_operation_of(answer), doing)

        _when_free(write)

    def get_by_id(self, kind: Kind, resource_id: str) -> Json | None:
        """A resource of the user's, which may be in another group or subscription."""
        _, subscription, _, group, _, _, *path = resource_id.strip("/").split("/")
        operations = getattr(self.client(kind.client, subscription), kind.operations)
        return self.read(f"your {kind.noun}", operations.get, group, *path[1::2])

    def list(self, kind: Kind, **options: Any) -> list[Json]:
        if kind in (VM, NIC):
            query = {**PLAIN_API[kind.client], **{f"${key}": options[key] for key in options}}
            return self.rest_list(f"the {kind.noun} list of {self.group}", self.id(kind, "").rstrip("/"), query) or []
        operations = self.operations(kind)
        call = operations.list_by_resource_group if kind in (DISK, AUTOSCALE) else operations.list
        return self.read(f"the {kind.noun} list of {self.group}", call, self.group, **options) or []

    def send(self, doing: str, call: Callable[..., Any], *arguments: Any, **options: Any) -> str:
        """Start a write. Returns the address of its operation, which is empty if it has finished."""
        answers: list[Any] = []
        if call.__name__.startswith("begin_"):
            options["polling"] = False

        def attempt() -> None:
            with _translated(doing):
                call(*arguments, raw_response_hook=answers.append, **options)

        try:
            _when_free(attempt)
        except AzureError as error:
            self._register_for(error)
            _when_free(attempt)
        return _operation_of(answers[-1].http_response)

    def act(self, verb: str, kind: Kind, method: str, name: str, *arguments: Any, **options: Any) -> str:
        call = getattr(self.operations(kind), method)
        return self.send(f"{verb} the {kind.noun} {name}", call, self.group, name, *arguments, **options)

    def done(self, handle: str, doing: str) -> bool:
        if not handle:
            return True
        from azure.core.rest import HttpRequest

        with _translated(doing):
            answer = self.client("compute").send_request(HttpRequest("GET", handle))
        if answer.status_code >= 400:
            raise _error(doing, answer)
        return _has_ended(answer, doing)

    def wait(self, handle: str, doing: str, patience: float = 0) -> None:
        calls.until(partial(self.done, handle, doing), f"Azure to {doing}", patience)

    def put(self, kind: Kind, name: str, body: Json) -> None:
        method = "create_or_update" if kind is AUTOSCALE else "begin_create_or_update"
        self.wait(self.act("write", kind, method, name, body), f"write the {kind.noun} {name}")

    def patch(self, kind: Kind, name: str, body: Json) -> None:
        self.wait(self.act("update", kind, "begin_update", name, body), f"update the {kind.noun} {name}")

    def begin_delete(self, kind: Kind, name: str) -> str:
        with suppress_status(404):
            return self.act("delete", kind, "delete" if kind is AUTOSCALE else "begin_delete", name)
        return ""

    def delete(self, kind: Kind, name: str) -> None:
        self.wait(self.begin_delete(kind, name), f"delete the {kind.noun} {name}")

    def registration(self, namespace: str) -> str | None:
        """A resource provider's state in the subscription, such as Registered."""
        found = self.rest(f"read the provider {namespace}", "GET", f"{self.home}/providers/{namespace}", _PROVIDERS_API)
        return (found or {}).get("registrationState")

    def register(self, namespace: str) -> None:
        path = f"{self.home}/providers/{namespace}/register"
        with _REGISTERING:
            _when_free(partial(self.rest, f"register {namespace}", "POST", path, _PROVIDERS_API))
            what = f"Azure to register {namespace}"
            calls.until(lambda: self.registration(namespace) == "Registered", what, _REGISTER_SECONDS)

    def _register_for(self, refusal: AzureError) -> None:
        """For a write that no plan came before, such as that of a module for a single resource."""
        named = re.search(r"namespace '([\w.]+)'", refusal.detail)
        if _UNREGISTERED not in refusal.codes or not named:
            raise refusal
        try:
            self.register(named[1])
        except CloudError as error:
            raise CloudError(f"{refusal} {error} Run: {register_command(named[1], self.subscription)}") from error

    def get_group(self) -> Json | None:
        return self.read(f"the resource group {self.group}", self.client("resource").resource_groups.get, self.group)

    def put_group(self, body: Json) -> None:
        call = self.client("resource").resource_groups.create_or_update
        # The name of a group that has just been deleted may stay taken for a while.
        doing = f"write the resource group {self.group}"
        _when_free(partial(self.send, doing, call, self.group, body), {"ResourceGroupBeingDeleted"})

    def delete_group(self) -> None:
        doing = f"delete the resource group {self.group}"
        self.wait(self.send(doing, self.client("resource").resource_groups.begin_delete, self.group), doing)

    def everything(self) -> Any:
        """Resources of every type. Azure may take a while to show a change here."""
        call = self.client("resource").resources.list_by_resource_group
        return self.read(f"the contents of {self.group}", call, self.group) or []
