"""The `kubernetes` library's dynamic client, with our timeout, retries and errors. Importing this needs the library."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from kubernetes.client import ApiClient, ApiException
from kubernetes.dynamic import DynamicClient, LazyDiscoverer, Resource, ResourceList
from urllib3 import Retry
from urllib3.exceptions import HTTPError, MaxRetryError

_TIMEOUT_SECONDS = 30


class _Retry(Retry):
    def increment(self, method: Any = None, url: Any = None, *args: Any, **outcome: Any) -> Any:
        """Give up at once on the failures that a pause does not cure."""
        response, error = outcome.get("response"), outcome.get("error")
        # The server also answers 500 for an unknown field, and for a log that it cannot get.
        if response and (b"typed patch" in response.data or url.partition("?")[0].endswith("/log")):
            raise MaxRetryError(outcome["_pool"], url)
        if "timed out" in str(error) or "CERTIFICATE" in str(error):
            raise MaxRetryError(outcome["_pool"], url, error)
        return super().increment(method, url, *args, **outcome)


class _Discoverer(LazyDiscoverer):  # type: ignore[misc]
    def get_resources_for_api_version(self, *version: Any) -> Any:
        """A group goes with its last CRD, which may be after the server has listed it."""
        try:
            return super().get_resources_for_api_version(*version)
        except Exception as error:
            if getattr(error, "status", 0) != 404:
                raise
            return {}


class Client(DynamicClient):  # type: ignore[misc]
    """`explain` makes an error of a status and a text; the status is 0 if no answer came."""

    def __init__(self, configuration: Any, user_agent: str, explain: Callable[[int, str], Exception]) -> None:
        # All of our calls can safely be repeated, whatever their method.
        configuration.retries = _Retry(
            4,
            backoff_factor=0.5,
            allowed_methods=None,
            status_forcelist=(429, 500, 502, 503, 504),
            raise_on_status=False,
        )
        # Discovery would add several calls to every task, so only `discover` runs it.
        super().__init__(ApiClient(configuration), discoverer=lambda *_: None)
        self.client.user_agent, self._explain = user_agent, explain

    def request(self, method: str, path: str, body: Any = None, **params: Any) -> Any:
        """With `serialize=False`, return the answer's bytes."""
        try:
            answer = super().request(method, path, body, _request_timeout=_TIMEOUT_SECONDS, **params)
            return answer if params.get("serialize", True) else answer.data
        except ApiException as error:
            raise self._explain(error.status, error.body or str(error.reason)) from None
        except HTTPError as error:
            raise self._explain(0, str(getattr(error, "reason", error))) from None

    def resource(self, api_version: str, kind: str, plural: str, namespaced: bool) -> Any:
        group, _, version = api_version.rpartition("/")
        return Resource("apis" if group else "api", group, version, kind, namespaced, name=plural, client=self)

    def discover(self, cache_file: str) -> Iterator[Any]:
        """Every kind that the server has, once. The library's default `cache_file` is shared by all users, in /tmp."""
        seen = set()
        for resource in (each for versions in _Discoverer(self, cache_file) for each in versions):
            if not isinstance(resource, ResourceList) and (resource.group, resource.kind) not in seen:
                seen.add((resource.group, resource.kind))
                yield resource
