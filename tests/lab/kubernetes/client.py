"""Plain HTTP to the API server, for the stand-ins and the tests. It shares nothing with the product's client."""

import json
import ssl
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

_GROUPS = {
    "apis/ray.io/v1": ("rayclusters", "rayjobs", "rayservices"),
    "apis/apps/v1": ("deployments", "daemonsets"),
    "apis/scheduling.k8s.io/v1": ("priorityclasses",),
    "apis/storage.k8s.io/v1": ("storageclasses",),
    "apis/apiextensions.k8s.io/v1": ("customresourcedefinitions",),
    "apis/rbac.authorization.k8s.io/v1": ("roles", "rolebindings", "clusterroles"),
}


class Refused(Exception):
    def __init__(self, status, message):
        super().__init__(message)
        self.status = status


class Client:
    def __init__(self, kubeconfig):
        config = json.loads(Path(kubeconfig).read_text())
        self.url = config["clusters"][0]["cluster"]["server"]
        self._token = config["users"][0]["user"]["token"]
        context = ssl.create_default_context(cafile=Path(kubeconfig).with_name("tls.crt"))
        self._opener = build_opener(ProxyHandler({}), HTTPSHandler(context=context))

    def open(self, method, path, body=None, kind="application/json", timeout=60, **query):
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": kind}
        try:
            return self._opener.open(
                Request(f"{self.url}/{path}?{urlencode(query)}", data, headers, method=method), timeout=timeout
            )
        except HTTPError as error:
            raise Refused(error.code, error.read().decode()) from None

    def call(self, *request, **options):
        with self.open(*request, **options) as answer:
            return json.load(answer)

    @staticmethod
    def path(plural, name=None, namespace=None):
        group = next((group for group, plurals in _GROUPS.items() if plural in plurals), "api/v1")
        return "/".join(filter(None, (group, namespace and f"namespaces/{namespace}", plural, name)))

    def get(self, plural, name=None, namespace=None, **query):
        try:
            return self.call("GET", self.path(plural, name, namespace), **query)
        except Refused as error:
            if error.status != 404:
                raise
        return None

    def list(self, plural, namespace=None, **query):
        return (self.get(plural, None, namespace, **query) or {"items": []})["items"]

    def create(self, plural, body, namespace=None, **query):
        return self.call("POST", self.path(plural, None, namespace), body, **query)

    def patch(self, plural, name, namespace, body):
        kind = "application/json-patch+json" if isinstance(body, list) else "application/merge-patch+json"
        return self.call("PATCH", self.path(plural, name, namespace), body, kind)

    def set_status(self, plural, item, status):
        """Write what differs."""
        if any(item.get("status", {}).get(key) != value for key, value in status.items()):
            meta = item["metadata"]
            self.patch(plural, f"{meta['name']}/status", meta.get("namespace"), {"status": status})

    def delete(self, plural, name, namespace=None, **query):
        return self.call("DELETE", self.path(plural, name, namespace), **query)
