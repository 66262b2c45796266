"""What every action on Kubernetes starts from."""

from __future__ import annotations

import base64
import contextlib
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

from ansible import constants

from ....module_utils._core.settings import Settings, SettingsWithSecrets
from ....module_utils._core.values import InputError
from ....module_utils._diagnostics import secrets
from ....module_utils._kubernetes import marks, readiness
from ....module_utils._kubernetes.api import Api, Forbidden, Object, title
from ....module_utils._kubernetes.manifests import Desired
from ....module_utils._kubernetes.spec import KubernetesCluster
from ....module_utils._kubernetes.summary import describe_state
from ....module_utils._sharing.turns import Turn
from ....module_utils._system.changes import Changes
from ..._access import state_dirs
from ..._access.cache import Cache
from ..._ansible import own_turn
from ..._commands.masking import Masker
from .identity import identity_of
from .nodes import Nodes
from .tunnel import PodTunnel
from .turn import ApiTurn


def nodes_of(cluster: KubernetesCluster, settings: Settings, changes: Changes) -> Nodes:
    if cluster.aks:
        # Only a cluster on AKS needs Azure's libraries.
        from .on_aks import AksNodes

        return AksNodes(cluster, settings, changes, cluster.aks)
    return Nodes(cluster, settings, changes)


class AnnouncedChanges(Changes):
    """`before` is called ahead of each change that is noted and is to be made."""

    before: Callable[[], object] | None = None

    def note(self, what: str) -> bool:
        if self.before and not self.check:
            self.before()
        return super().note(what)


class Session:
    """`fresh` has a platform fetch its kubeconfig again."""

    def __init__(
        self, cluster: KubernetesCluster, groups: dict[str, SettingsWithSecrets], check: bool, fresh: bool = False
    ) -> None:
        self.cluster, self.groups, self.settings, self._fresh = cluster, groups, groups[""], fresh
        self.changes = AnnouncedChanges(check)
        identity = identity_of(cluster)
        self.settings["state_dir"] = str(state_dirs.choose(cluster.name, self.settings["state_dir"], lambda: identity))
        self.nodes = nodes_of(cluster, self.settings, self.changes)
        self.lines: list[str] = []
        hidden = ("env_vars", "auth_token", "runtime_env")
        self.secrets = [each for group in groups.values() for each in secrets.within({k: group.get(k) for k in hidden})]
        self.cache = Cache(self.settings, check, identity)
        self.cache.tunnel = self.tunnel = PodTunnel(self.cache.folder, self.cache.changes)

    @cached_property
    def api(self) -> Api:
        # Ansible's folder for this run is private, and goes when the run ends.
        private = tempfile.mkdtemp(dir=vars(constants)["DEFAULT_LOCAL_TMP"])
        return Api(self.nodes.kubeconfig(self._fresh), self.cluster.context, private)

    @property
    def namespace(self) -> str:
        return self.cluster.given_namespace or self.api.namespace

    def _turn_for(self, command: str) -> Turn:
        if command != "up":
            return own_turn.for_removal(command, self.settings["force"])
        # The way to the API server is each controller's own.
        return own_turn.for_up(self.groups, replace(self.cluster, vars={}, kubeconfig=None, context=None))

    def api_turn(self, command: str) -> ApiTurn:
        """The turn that other machines see. It is not taken yet."""
        return ApiTurn(self.api, self.namespace, self.cluster.name, self._turn_for(command), self.lines.append)

    @contextlib.contextmanager
    def turn(self, command: str) -> Iterator[None]:
        """Refuse `up` or `down` while another run on this controller is changing the cluster in another way."""
        if not self.changes.check:
            own_turn.take_here(self.settings["state_dir"], self._turn_for(command))
        try:
            yield
        finally:
            own_turn.end(wait=True)

    def desired(self, namespace: str | None) -> Desired:
        return Desired(self.cluster, self.groups, namespace, self.nodes.defaults())

    def mask(self, text: str) -> str:
        return Masker(self.secrets)(text.encode()).decode(errors="replace")

    def find(self) -> tuple[Object | None, Object | None]:
        """The RayJob and the RayCluster. A job's cluster has a name of the operator's choosing."""
        job = self.api.get("RayJob", self.cluster.name, self.namespace)
        name = job.get("status", {}).get("rayClusterName") if job else self.cluster.name
        return job, self.api.get("RayCluster", name, self.namespace) if name else None

    def require(self) -> tuple[Object | None, Object | None]:
        job, cluster = self.find()
        if not (job or cluster):
            raise InputError(
                f"The namespace {self.namespace} (context {self.api.context}) has no Ray cluster named "
                f"{self.cluster.name}. Run site.yml first."
            )
        return job, cluster

    def pods(self, cluster: Object | None) -> list[Object]:
        """Not those of an earlier cluster of this name, nor others that are labelled with it."""
        if not cluster:
            return []
        found = self.api.list("Pod", self.namespace, f"ray.io/cluster={cluster['metadata']['name']},ray.io/node-type")
        own = {cluster["metadata"]["uid"]}
        return [pod for pod in found if {each["uid"] for each in pod["metadata"].get("ownerReferences", ())} <= own]

    def own_secrets(self) -> list[Object]:
        found = self.api.list("Secret", self.namespace, f"{marks.CLUSTER}={self.cluster.name}", names_only=True)
        return [secret for secret in found if marks.is_ours(secret, self.cluster.name)]

    def delete(self, item: Object) -> None:
        if self.changes.note(f"delete {title(item)}"):
            self.api.delete(item)

    def events(self, namespace: str | None = None) -> list[Object]:
        try:
            return self.api.list("Event", namespace or self.namespace)
        except Forbidden:
            return []

    def token(self, cluster: Object) -> str:
        if not has_token(cluster):
            return ""
        name = cluster["spec"]["authOptions"].get("secretName") or cluster["metadata"]["name"]
        secret = self.api.get("Secret", name, self.namespace)
        token = base64.b64decode((secret or {}).get("data", {}).get("auth_token", "")).decode()
        self.secrets.append(token)
        return token

    def write_env(self, cluster: Object) -> None:
        if token := self.token(cluster):
            self.cache.write("token", token)
        self.cache.write_env(env_settings(cluster, token), "")

    def head(self) -> tuple[Object, Object]:
        """The RayCluster, and its head's pod, in which Ray's container must run."""
        job, cluster = self.require()
        pods = self.pods(cluster)
        if not (cluster and (head := readiness.head(pods))):
            why = [describe_state(job, cluster), *readiness.explain([cluster] if cluster else [], pods, self.events())]
            raise InputError("\n".join([f"The cluster {self.cluster.name} has no head that runs.", *filter(None, why)]))
        return cluster, head


def has_token(cluster: Object) -> bool:
    return (cluster["spec"].get("authOptions") or {}).get("mode") == "token"


def head_port(cluster: Object, flag: str, usual: int) -> int:
    return int(cluster["spec"]["headGroupSpec"].get("rayStartParams", {}).get(flag, usual))


def dashboard_port(cluster: Object) -> int:
    return head_port(cluster, "dashboard-port", 8265)


def client_port(cluster: Object) -> int:
    return head_port(cluster, "ray-client-server-port", 10001)


def env_settings(cluster: Object, token: str) -> dict[str, Any]:
    """What Cache.write_env needs to know of a head."""
    mode = "token" if token else "disabled"
    ports = {"dashboard_port": dashboard_port(cluster), "client_port": client_port(cluster)}
    return {"auth_mode": mode, "embedded": False, "network": None, **ports}
