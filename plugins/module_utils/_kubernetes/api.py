"""Kubernetes' API as plain dicts, through the `kubernetes` library's dynamic client.

The library's typed clients are left out: they take seconds to import, and know nothing of KubeRay's kinds.
"""

from __future__ import annotations

import contextlib
import json
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from typing import IO, Any

from .._core.values import InputError, nearest, refuse
from . import proxy

Object = dict[str, Any]
MANAGER = "rayfleet"
RAY_KINDS = ("RayCluster", "RayJob", "RayService", "RayCronJob")
_VERSIONS = {
    **dict.fromkeys(RAY_KINDS, "ray.io/v1"),
    **dict.fromkeys(("Deployment", "DaemonSet"), "apps/v1"),
    "PriorityClass": "scheduling.k8s.io/v1",
    "CustomResourceDefinition": "apiextensions.k8s.io/v1",
    "SelfSubjectAccessReview": "authorization.k8s.io/v1",
    "SelfSubjectReview": "authentication.k8s.io/v1",
}
_NAMES_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
# Every supported Kubernetes speaks this version. It cannot close standard input, as the next one can.
_STREAMS = {"sec-websocket-protocol": "v4.channel.k8s.io"}
_STDIN, _STDOUT, _STDERR, _STATUS = (bytes([channel]) for channel in range(4))


class ApiError(InputError):
    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class Forbidden(ApiError):
    """A right is missing."""


def plural(kind: str) -> str:
    return kind.lower() + ("es" if kind.endswith("s") else "s")


def title(item: Mapping[str, Any]) -> str:
    meta = item["metadata"]
    return f"{item['kind']} {'/'.join(filter(None, (meta.get('namespace'), meta['name'])))}"


def _plain(_: Any, answer: Any) -> Any:
    """The dynamic client would otherwise wrap each answer in objects of its own."""
    return answer


@contextlib.contextmanager
def _ignoring(*statuses: int) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.status not in statuses:
            raise


def _require_login_program(where: str, content: Any, user: str | None) -> None:
    """The library would log the failure, and go on with no login."""
    for each in content["users"] if user else ():
        if each["name"] == user and "exec" in each["user"]:
            program = each["user"]["exec"]["command"]
            if os.sep not in program and not shutil.which(program):
                raise InputError(f"{where} logs in with the program {program}, which is not in PATH. Install it.")


def _log_in(kubeconfig: str | Object | None, context: str | None, private: str) -> tuple[Any, Object]:
    """The library's configuration, and the kubeconfig's context."""
    try:
        from kubernetes import client, config
        from kubernetes.config import kube_config
    except ImportError as error:
        raise InputError(
            f"The Python package {error.name} is missing. Run: pip install -r requirements-kubernetes.txt"
        ) from None
    configuration, content = client.Configuration(), kubeconfig
    where = "The kubeconfig"
    try:
        if not isinstance(kubeconfig, dict):
            files = kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"
            where = f"The kubeconfig {files}"
            if not any(os.path.exists(os.path.expanduser(file)) for file in files.split(os.pathsep)):
                if kubeconfig or "KUBERNETES_SERVICE_HOST" not in os.environ:
                    raise InputError(f"{where} does not exist. Set KUBECONFIG, or kubeconfig in the cluster file.")
                config.load_incluster_config(configuration)
                return configuration, {"name": "", "context": {}}
            content = kube_config.KubeConfigMerger(files).config
        names = [each["name"] for each in content["contexts"]]  # type: ignore[index]
        if context and context not in names:
            close = nearest(context, names)
            raise refuse("context", context, f"{where} has no such context; use {close or ' or '.join(names)}")
        loader = kube_config.KubeConfigLoader(content, context, config_base_path=None, temp_file_path=private)
        _require_login_program(where, content, loader.current_context["context"].get("user"))
        loader.load_and_set(configuration)
        proxy.follow_kubectl(configuration, is_from_kubeconfig=hasattr(loader, "proxy"))
    except InputError:
        raise
    except Exception as error:
        # A YAML error quotes its line, which may hold the token.
        reason = str(error) if isinstance(error, (config.ConfigException, OSError)) else "It is no valid kubeconfig."
        raise InputError(f"{where} cannot be used. {reason}") from None
    return configuration, loader.current_context


class Api:
    """`private` is a folder for the certificates that a kubeconfig holds, since the library reads them from files."""

    def __init__(self, kubeconfig: str | Object | None, context: str | None, private: str) -> None:
        self.kubeconfig, self.private = kubeconfig, private
        self._configuration, current = _log_in(kubeconfig, context, private)
        self.context, self.namespace = current["name"], current["context"].get("namespace") or "default"
        from .client import Client

        self._client = Client(self._configuration, MANAGER, self._error)

    def _authorization(self) -> dict[str, str]:
        bearer = self._configuration.auth_settings().get("BearerToken")
        return {"authorization": bearer["value"]} if bearer else {}

    def _resource(self, kind: str, namespace: str | None) -> Any:
        """It takes no discovery, so it also works for KubeRay's kinds before their CRDs exist."""
        return self._client.resource(_VERSIONS.get(kind, "v1"), kind, plural(kind), bool(namespace))

    def _pod_path(self, pod: Object) -> str:
        meta = pod["metadata"]
        return str(self._resource("Pod", meta["namespace"]).path(meta["name"], meta["namespace"]))

    def _error(self, status: int, text: str) -> ApiError:
        if not status:
            host = self._configuration.host
            return ApiError(f"Kubernetes does not answer at {host} (context {self.context}): {text}")
        try:
            message = json.loads(text)["message"]
        except (ValueError, KeyError, TypeError):
            message = text.strip()[:300]
        if status == 401:
            return ApiError(f"Kubernetes refuses the login of the context {self.context}. Log in again.", status)
        if status == 403 and " cannot " in message:
            return Forbidden(f"A right is missing: {message}. Ask the cluster's administrator for it.", status)
        return ApiError(f"Kubernetes answers {status}: {message}", status)

    def read(self, path: str, **options: Any) -> Object | None:
        with _ignoring(404):
            return dict(self._client.request("GET", path, serializer=_plain, **options))
        return None

    def get(self, kind: str, name: str, namespace: str | None = None) -> Object | None:
        return self.read(self._resource(kind, namespace).path(name, namespace))

    def _items(self, resource: Any, namespace: str | None, names_only: bool, **selectors: str | None) -> list[Object]:
        headers = {"Accept": _NAMES_ONLY} if names_only else {}
        found = self.read(resource.path(namespace=namespace), header_params=headers, **selectors)
        return [{**item, "kind": resource.kind} for item in (found or {}).get("items") or ()]

    def list(
        self,
        kind: str,
        namespace: str | None = None,
        labels: str | None = None,
        fields: str | None = None,
        names_only: bool = False,
    ) -> list[Object]:
        """Empty for a kind that the server does not know. With `names_only`, each has only its metadata."""
        resource = self._resource(kind, namespace)
        return self._items(resource, namespace, names_only, label_selector=labels, field_selector=fields)

    def apply(self, manifest: Object, dry_run: bool = False) -> Object:
        """Server-side, and strict about unknown fields."""
        name, namespace = manifest["metadata"]["name"], manifest["metadata"].get("namespace")
        # The server reads this as YAML, which refuses the escapes that the library would write for an emoji.
        body = json.dumps(manifest, ensure_ascii=False).encode()
        query = [("fieldValidation", "Strict"), *([("dryRun", "All")] if dry_run else [])]
        options = {"field_manager": MANAGER, "force_conflicts": True, "query_params": query, "serializer": _plain}
        try:
            return dict(self._resource(manifest["kind"], namespace).server_side_apply(body, name, namespace, **options))
        except ApiError as error:
            raise type(error)(f"{title(manifest)} cannot be applied. {error}", error.status) from None

    def create(self, manifest: Object) -> Object:
        resource = self._resource(manifest["kind"], manifest["metadata"]["namespace"])
        return dict(resource.create(manifest, serializer=_plain))

    def delete(self, item: Mapping[str, Any]) -> None:
        """With its uid, nothing that has taken its name since is deleted."""
        meta, namespace = item["metadata"], item["metadata"].get("namespace")
        options = {"propagationPolicy": "Background", "preconditions": {"uid": meta.get("uid")}}
        with _ignoring(404, 409):
            self._resource(item["kind"], namespace).delete(meta["name"], namespace, options, serializer=_plain)

    def _review(self, kind: str, body: Object) -> Object:
        manifest = {"apiVersion": _VERSIONS[kind], "kind": kind, **body}
        return dict(self._resource(kind, None).create(manifest, serializer=_plain)["status"])

    def may(self, verb: str, kind: str, namespace: str | None = None, subresource: str = "") -> bool:
        group = _VERSIONS.get(kind, "").partition("/")[0]
        asked = {"verb": verb, "group": group, "resource": plural(kind), "subresource": subresource}
        review = {"spec": {"resourceAttributes": {**asked, "namespace": namespace}}}
        return bool(self._review("SelfSubjectAccessReview", review)["allowed"])

    def user(self) -> str:
        """Who the server takes the caller for. Empty before Kubernetes 1.28, and where it will not tell."""
        with _ignoring(403, 404):
            return str(self._review("SelfSubjectReview", {})["userInfo"].get("username", ""))
        return ""

    def log(self, pod: Object, container: str, **query: Any) -> bytes:
        given = [(key, value) for key, value in {"container": container, **query}.items() if value is not None]
        return bytes(self._client.request("GET", f"{self._pod_path(pod)}/log", query_params=given, serialize=False))

    def contents(self, namespace: str) -> Iterator[Object]:
        """The metadata of everything in a namespace, of whatever kind."""
        for resource in self._client.discover(os.path.join(self.private, "discovery.json")):
            if resource.namespaced and {"list", "delete"} <= set(resource.verbs):
                yield from self._items(resource, namespace, names_only=True)

    def forward(self, pod: Object, port: int) -> Any:
        """One connection to a pod's port, as the library's PortForward."""
        from kubernetes.client.exceptions import ApiException
        from kubernetes.stream import ws_client

        url = self._configuration.host + self._pod_path(pod)
        headers = {**self._authorization(), **_STREAMS}
        try:
            return ws_client.portforward_call(
                self._configuration, "GET", f"{url}/portforward", query_params=[("ports", str(port))], headers=headers
            )
        except ApiException as error:
            raise _no_stream(pod, "portforward", str(error.reason)) from None

    def execute(self, pod: Object, command: Sequence[str], given: bytes, output: IO[bytes], timeout: float) -> None:
        """Run a command in the pod's first container, and write its standard output to `output` as it comes.

        The command must read `given`, its standard input, before it writes much. It may be silent for `timeout`
        seconds. The server logs the command's words, so secrets belong in `given`.
        """
        from kubernetes.stream import ws_client

        words = ["sh", "-c", f'head -c {len(given)} | "$@"', "sh", *command]
        query = [("container", pod["spec"]["containers"][0]["name"]), ("command", words)]
        query += [(stream, "true") for stream in ("stdin", "stdout", "stderr")]
        url = self._configuration.host + self._pod_path(pod)
        try:
            link = ws_client.create_websocket(
                self._configuration,
                ws_client.get_websocket_url(f"{url}/exec", query),
                {**self._authorization(), **_STREAMS},
            )
        except Exception as error:
            raise _no_stream(pod, "exec", str(error)) from None
        try:
            link.settimeout(timeout)
            status, errors = _exchange(link, given, output)
        finally:
            link.shutdown()
        if status.get("status") != "Success":
            stderr = errors.decode(errors="replace").strip() if status.get("reason") == "NonZeroExitCode" else ""
            why = status.get("message") or "The connection broke off."
            raise ApiError(stderr or f"A command in {title(pod)} failed. {why}")


def _exchange(link: Any, given: bytes, output: IO[bytes]) -> tuple[Object, bytes]:
    """The command's Status, which is missing if the connection broke, and the end of its standard error.

    The library's own client would hold in memory whatever arrives faster than it is read.
    """
    from websocket import ABNF, WebSocketException

    status, errors = b"", b""
    try:
        for start in range(0, len(given), 2**15):
            link.send_binary(_STDIN + given[start : start + 2**15])
    except (OSError, WebSocketException) as error:
        return {"message": f"The connection broke off ({error})."}, b""
    while True:
        try:
            kind, data = link.recv_data()
        except (OSError, WebSocketException) as error:
            return json.loads(status) if status else {"message": f"The connection broke off ({error})."}, errors
        if kind == ABNF.OPCODE_CLOSE:
            return json.loads(status or "{}"), errors
        if data[:1] == _STDOUT:
            output.write(data[1:])
        elif data[:1] == _STDERR:
            errors = (errors + data[1:])[-2000:]
        elif data[:1] == _STATUS:
            status += data[1:]


def _no_stream(pod: Object, subresource: str, reason: str) -> ApiError:
    if "status 403" in reason:
        return Forbidden(
            f"A right is missing: get and create on pods/{subresource} in {pod['metadata']['namespace']}. "
            "Ask the cluster's administrator for it."
        )
    return ApiError(f"No {subresource.replace('port', 'port-')} to {title(pod)}: {reason.split(' -+-+- ')[0]}")
