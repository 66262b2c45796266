"""The only file that calls Google's APIs: retries, paging and operations. Errors are GcpError."""

from __future__ import annotations

import functools
import os
import re
import secrets
import time
from collections.abc import Collection, Sequence
from typing import Any

from .._cloud import calls, sdk
from .._cloud.data import Json
from .._cloud.model import CloudError, suppress_status
from . import request_ids
from .errors import QUOTA_PROJECT_DENIED, GcpError
from .login import Login

SERVICE_USAGE = "//serviceusage/v1/"
# A wait for an operation is answered within two minutes.
_TIMEOUT = (15, 150)
_TRIES_IN_AN_OUTAGE = 5
_RETRY_SECONDS = 300
_NOUNS = {"instances": "VM", "subnetworks": "subnet", "firewalls": "firewall rule", "addresses": "address"}


def short(link: str) -> str:
    """A link without its host, which need not be the one that we call."""
    return re.sub(r"^https://[^/]+/compute/v1/", "", link)


def last(link: str) -> str:
    return link.rpartition("/")[2]


def named(link: str) -> str:
    """A resource as messages call it, such as `VM ray-head`."""
    *_, collection, name = link.split("/")
    return f"{_NOUNS.get(collection, collection.removesuffix('s'))} {name}"


def _back_off(attempt: int) -> None:
    time.sleep(min(0.1 * 2 ** min(attempt, 10), 8) * (0.75 + secrets.randbelow(50) / 100))


@functools.cache
def _connections(process: int) -> Any:
    """Kept for the next listing. A task that Ansible forks must not share its parent's."""
    from requests.adapters import HTTPAdapter

    return HTTPAdapter(pool_maxsize=64)


class Api:
    """Compute Engine, for one project and one owner of resources. Safe to share between threads."""

    def __init__(self, owner: str, project: str | None = None, auth: str = "auto", region: str = "") -> None:
        """With `region`, a list of all places is good enough without those that are down elsewhere."""
        sdk.require(("google.auth", "requests"), "Google's libraries are missing", "requirements-gcp.txt")
        from google.auth.transport.requests import AuthorizedSession

        self.owner, self._region = owner, region
        self.login = Login(auth)
        self.project = self.login.project(project)
        # The services that the project is known to have enabled, which may still say that they are not.
        self.enabled: set[str] = set()
        self._endpoint = os.environ.get("RAYFLEET_GCP_ENDPOINT", "").rstrip("/")
        self._session = AuthorizedSession(self.login.credentials(fresh=False))
        self._session.mount("https://", _connections(os.getpid()))

    def path(self, link: str) -> str:
        """projects/P/..., from a full link or from one within our project."""
        link = short(link)
        return link if link.startswith("projects/") else f"projects/{self.project}/{link}".rstrip("/")

    def _route(self, link: str) -> tuple[str, str]:
        """The service and the URL. A link to another service than Compute Engine is //SERVICE/PATH."""
        other = re.fullmatch(r"//(iam|cloudbilling|cloudresourcemanager|serviceusage|storage)/(.+)", link)
        service, path = other.groups() if other else ("compute", f"compute/v1/{self.path(link)}")
        return service, f"{self._endpoint or f'https://{service}.googleapis.com'}/{path}"

    def url(self, link: str) -> str:
        return self._route(link)[1]

    def call(self, doing: str, method: str, link: str, body: Json | None = None, **query: Any) -> Json:
        """Every try carries the same query, and so the same request id."""
        began, outages, attempt = time.monotonic(), 0, 0
        while True:
            try:
                return self.ask_once(doing, method, link, body, **query)
            except GcpError as error:
                outages += error.outage
                again = error.outage or error.retryable
                if not again or outages == _TRIES_IN_AN_OUTAGE or time.monotonic() - began > _RETRY_SECONDS:
                    raise
            _back_off(attempt)
            attempt += 1

    def ask_once(self, doing: str, method: str, link: str, body: Json | None = None, **query: Any) -> Json:
        """As `call`, but it waits for nothing.

        An API must be enabled in the login's quota project, which may be an earlier one. Then ours stands in.
        """
        service, url = self._route(link)
        try:
            return self._send(doing, method, url, body, query)
        except GcpError as error:
            if not (error.disabled or QUOTA_PROJECT_DENIED in error.codes):
                raise
            first = error
        try:
            return self._send(doing, method, url, body, query, auth=self._count_on_our_project)
        except GcpError as error:
            if error.disabled and service != "serviceusage":
                error.enabled_here = self.is_enabled(service)
            raise (first if QUOTA_PROJECT_DENIED in error.codes else error) from None

    def _count_on_our_project(self, request: Any) -> Any:
        request.headers["x-goog-user-project"] = self.project
        return request

    def _send(self, doing: str, method: str, url: str, body: Json | None, query: Json, **options: Any) -> Json:
        from google.auth.exceptions import GoogleAuthError
        from requests import RequestException

        self.login.credentials()
        try:
            response = self._session.request(method, url, params=query, json=body, timeout=_TIMEOUT, **options)
        except (RequestException, GoogleAuthError) as error:
            raise GcpError.unanswered(doing, error) from error
        try:
            answer = {} if response.status_code == 204 else dict(response.json())
            if response.ok:
                return answer
            entries = answer["error"].get("errors") or [answer["error"]]
            entries += [detail for detail in answer["error"].get("details", []) if "reason" in detail]
        except (ValueError, TypeError, KeyError, AttributeError):
            entries = [{"reason": response.status_code, "message": f"{response.reason}, not in the API's form."}]
        raise GcpError(doing, entries, 502 if response.ok else response.status_code)

    def is_enabled(self, service: str) -> bool | None:
        """None if GCP will not say. A run can do without the answer, so only a throttled call is repeated."""
        link = f"{SERVICE_USAGE}projects/{self.project}/services/{service}.googleapis.com"
        attempt = 0
        while service not in self.enabled:
            try:
                if self.ask_once("read an API's state", "GET", link, fields="state").get("state") == "DISABLED":
                    return False
                self.enabled.add(service)
            except GcpError as error:
                if not error.retryable or attempt == _TRIES_IN_AN_OUTAGE:
                    return None
                _back_off(attempt)
                attempt += 1
        return True

    def get(self, link: str, **query: Any) -> Json | None:
        with suppress_status(404):
            return self.call(f"read the {named(self.path(link))}", "GET", link, **query)
        return None

    def items(self, link: str, where: str = "", fields: str = "") -> list[Json]:
        """All pages of a list, or of an aggregated one. `fields` names those wanted of each item."""
        collection, aggregated = last(link), "aggregated/" in link
        query: Json = {"filter": where or None, "returnPartialSuccess": "true" if aggregated else None}
        if fields:
            selected = f"items/*/{collection}({fields}),unreachables" if aggregated else f"items({fields})"
            query["fields"] = f"{selected},nextPageToken"
        found: list[Json] = []
        while True:
            page = self.call(f"list the {collection}", "GET", link, **query)
            if places := ", ".join(filter(self._matters, map(last, page.get("unreachables", [])))):
                raise CloudError(f"GCP could not list the {collection} of {places}. Try again later.")
            if aggregated:
                found += [item for scope in page.get("items", {}).values() for item in scope.get(collection, [])]
            else:
                found += page.get("items", [])
            if not page.get("nextPageToken"):
                return found
            query["pageToken"] = page["nextPageToken"]

    def _matters(self, place: str) -> bool:
        return not self._region or place == "global" or self._region in (place, place.rpartition("-")[0])

    def begin(
        self, doing: str, method: str, link: str, body: Json | None = None, request_id: str = "", **query: Any
    ) -> str:
        """Send a writing call, and return the path of its operation."""
        operation = self.call(doing, method, link, body, requestId=request_id or request_ids.make(self.owner), **query)
        return short(operation["selfLink"])

    def begin_delete(self, link: str) -> str:
        """Empty if it is gone already."""
        with suppress_status(404):
            return self.begin(f"delete the {named(link)}", "DELETE", link)
        return ""

    def wait(self, operation: str, doing: str) -> None:
        state: Json = {}

        def done() -> bool:
            state.update(self.call(doing, "POST", f"{operation}/wait"))
            return bool(state["status"] == "DONE")

        calls.until(done, f"GCP to {doing}")
        if error := GcpError.of(doing, state):
            raise error

    def write(self, doing: str, method: str, link: str, body: Json | None = None, **query: Any) -> None:
        """Send a writing call and wait for its result. An operation that failed for now is begun anew."""
        for attempt in range(_TRIES_IN_AN_OUTAGE + 1):
            operation = self.begin(doing, method, link, body, **query)
            try:
                return self.wait(operation, doing)
            except GcpError as error:
                if not error.retryable or attempt == _TRIES_IN_AN_OUTAGE:
                    raise
            _back_off(2 * attempt)

    def stop(self, vm: str, keep_local_ssd: bool = True) -> None:
        """GCP stops a VM with Local SSD only if it is told what becomes of the data there."""
        self.write(f"stop the {named(vm)}", "POST", f"{vm}/stop", discardLocalSsd=str(not keep_local_ssd).lower())

    def delete(self, link: str) -> None:
        with suppress_status(404):
            self.write(f"delete the {named(link)}", "DELETE", link)

    def operations(self, paths: Sequence[str]) -> list[Json]:
        """The state of each, in few calls. GCP forgets operations some days after they end; those are left out."""
        lists: dict[str, set[str]] = {}
        for path in paths:
            lists.setdefault(path.rpartition("/")[0], set()).add(last(path))
        return [item for items in calls.each(lambda each: self._newest(*each), lists.items()) for item in items]

    def _newest(self, link: str, names: Collection[str]) -> list[Json]:
        """Some operations of one list. It is read from its newest end, until asking by name takes fewer calls.

        A filter would be charged for all that it passes over, to a quota which a busy project cannot have raised.
        """
        found: dict[str, Json] = {}
        pages, token = 0, None
        while len(names) - len(found) > pages + 1:
            page = self.call("list the operations", "GET", link, orderBy="creationTimestamp desc", pageToken=token)
            found.update({item["name"]: item for item in page.get("items", []) if item["name"] in names})
            pages, token = pages + 1, page.get("nextPageToken")
            if not token:
                break
        rest = calls.spread(self.get, (f"{link}/{name}" for name in names if name not in found))
        return [*found.values(), *filter(None, rest)]

    def under_way(self, link: str) -> list[Json]:
        """Our owner's unfinished operations, of the list at `link`."""
        ours = request_ids.prefix(self.owner)
        found = self.items(link, '(status = "PENDING") OR (status = "RUNNING")')
        return [operation for operation in found if operation.get("clientOperationId", "").startswith(ours)]
