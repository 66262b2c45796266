"""The cluster file of the plugin `kubernetes`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from .._aks.spec import Aks, Nodes
from .._cloud.spec import HEAD, VARIABLES, Counted, path_of
from .._core.schema import Choice, Count, Flag, ListOf, MapOf, Name, Section, Spec, Text, child, setting
from .._core.values import InputError, mapping, nearest, refuse
from .kinds import DNS_LABEL, DNS_NAME, KEY, LABEL, LABELS, Fields, Quantity, Word, amount

KUBERAY = "1.7.0"
REPOSITORY = "https://ray-project.github.io/kuberay-helm/"
MAX_POOL = 2**31 - 1
KUEUE_POOLS = 17
POOL_NAME = Text(
    r"[a-z]([a-z0-9-]{0,61}[a-z0-9])?", "Use lower-case letters, digits and inner hyphens: it is part of a pod's name"
)
QUOTA_KEYS = {
    "cpu": "requests.cpu",
    "memory": "requests.memory",
    "gpus": "requests.nvidia.com/gpu",
    "clusters": "count/rayclusters.ray.io",
}
_LEAST_MEMORY = 2**27
_MANAGED = {
    "workerGroupSpecs": "pools",
    "headGroupSpec.template": "head.pod and head.container",
    "headGroupSpec.rayStartParams": "head.start_params",
    "authOptions": "ray_auth_token",
    "rayVersion": "ray_version",
    "enableInTreeAutoscaling": "ray_autoscaler",
    "autoscalerOptions": "autoscaler.options",
    "suspend": "kubectl patch, whose value a rerun keeps",
}
# The raw fields that we read before the API server has validated them.
_SHAPES = {
    **dict.fromkeys(("resources", "limits", "requests", "nodeSelector", "affinity"), dict),
    "tolerations": list,
}


def _check_shapes(path: str, fields: dict[str, Any]) -> None:
    for key, value in fields.items():
        if key in _SHAPES and value is not None and not isinstance(value, _SHAPES[key]):
            raise refuse(child(path, key), value, "Give a map" if _SHAPES[key] is dict else "Give a list")
        if key == "resources" and value:
            _check_shapes(child(path, key), value)


def _check_named(path: str, given: Any) -> None:
    if given and not (isinstance(given, list) and all(isinstance(each, dict) and each.get("name") for each in given)):
        raise InputError(f"{path} is no list of maps that each have a name. Give such a list.")


@dataclass(frozen=True)
class Group(Nodes):
    """The head, or what the pods of a pool have in common."""

    image: str | None = setting(Text(r"\S+", "Give an image, such as rayproject/ray:2.61.0"), "The image.")
    cpu: str | None = setting(Quantity(), "CPUs of a pod, as its request and limit.")
    memory: str | None = setting(Quantity(), "Memory of a pod, as its request and limit.")
    gpus: int | None = setting(Count(0, 64), "NVIDIA GPUs of a pod.")
    node_selector: dict[str, str] = setting(LABELS, "Labels that a pod's node must have.", {})
    tolerations: tuple[dict[str, Any], ...] = setting(ListOf(Fields()), "Taints that a pod tolerates.", [])
    labels: dict[str, str] = setting(LABELS, "The pods' labels.", {})
    annotations: dict[str, str] = setting(MapOf(KEY, Word()), "The pods' annotations.", {})
    start_params: dict[str, str] = setting(MapOf(Text(), Word()), "KubeRay's rayStartParams, as they are.", {})
    container: dict[str, Any] = setting(Fields(), "Fields of Ray's container, merged over ours.", {})
    sidecars: tuple[dict[str, Any], ...] = setting(ListOf(Fields()), "More containers.", [])
    pod: dict[str, Any] = setting(Fields(), "Fields of the pod's spec, merged over ours.", {})
    vars: dict[str, Any] = setting(VARIABLES, "Variables for these pods only.", {})

    def check(self, path: str) -> None:
        super().check(path)
        if self.cpu and not amount(self.cpu):
            raise refuse(child(path, "cpu"), self.cpu, "A pod needs some. To offer Ray none, set ray_num_cpus to 0")
        if self.memory and (amount(self.memory) or 0) < _LEAST_MEMORY:
            raise refuse(child(path, "memory"), self.memory, "Give a unit, as in 4Gi: a bare number counts bytes")
        _check_shapes(child(path, "container"), self.container)
        _check_shapes(child(path, "pod"), self.pod)
        for where, key in (("container", "env"), ("container", "volumeMounts"), ("pod", "volumes")):
            _check_named(f"{path}.{where}.{key}", getattr(self, where).get(key))
        ports = self.container.get("ports") or []
        if not (isinstance(ports, list) and all(isinstance(each, dict) for each in ports)):
            raise refuse(f"{path}.container.ports", ports, "Give a list of maps, as in [{containerPort: 6006}]")
        if "containers" in self.pod:
            raise InputError(f"{path}.pod.containers is set. Use {path}.container for Ray's, and sidecars for more.")
        for index, sidecar in enumerate(self.sidecars):
            _check_shapes(f"{path}.sidecars[{index}]", sidecar)
            for key in ("name", "image"):
                if not sidecar.get(key):
                    raise InputError(f"{path}.sidecars[{index}].{key} is missing. Every container needs one.")


@dataclass(frozen=True)
class Pool(Counted, Group):
    spot: Any = setting(Flag(), "Run on Spot nodes only. By default true where platform or aks is set.")
    count: int | None = setting(Count(0, MAX_POOL), "A fixed number of workers.")
    min: int | None = setting(Count(0, MAX_POOL), "The fewest workers of a pool that scales.")
    initial: int | None = setting(Count(0, MAX_POOL), "How many workers a pool that scales starts with.")
    max: int | None = setting(Count(0, MAX_POOL), "The most workers of a pool that scales.")


@dataclass(frozen=True)
class Operator(Spec):
    install: bool | None = setting(Flag(), "Install and upgrade it. By default only where no other one is found.")
    namespace: str = setting(DNS_LABEL, "Where it is installed.", "kuberay-system")
    version: str | None = setting(
        Text(r"[0-9]+\.[0-9]+\.[0-9]+\S*", f"Give a whole version, such as {KUBERAY}"),
        f"The chart's version. By default {KUBERAY}.",
    )
    chart: str | None = setting(Text(r"[^-].*"), "A chart's folder, archive or oci:// address, in place of KubeRay's.")
    repository: str | None = setting(
        Text(r"https?://[^\s@]+", "Give an https:// address with no login"), "A mirror of KubeRay's Helm repository."
    )
    values: dict[str, Any] = setting(Fields(), "The chart's values.", {})

    def check(self, path: str) -> None:
        if self.chart and self.repository:
            raise refuse(child(path, "repository"), self.repository, "Keep either it or chart")
        if self.version and tuple(map(int, self.version.split(".")[:2])) < (1, 6):
            raise refuse(child(path, "version"), self.version, "Use 1.6.0 or newer, for tokens")
        for key in ("version", "chart", "repository", "values") if self.install is False else ():
            if getattr(self, key):
                raise InputError(f"{child(path, key)} is set, and {child(path, 'install')} is false. Remove one.")


@dataclass(frozen=True)
class Autoscaler(Spec):
    options: dict[str, Any] = setting(Fields(), "KubeRay's autoscalerOptions, merged over ours.", {})


@dataclass(frozen=True)
class Job(Spec):
    """A RayJob's options besides ray_entrypoint and ray_runtime_env."""

    metadata: dict[str, str] = setting(MapOf(Text(), Word()), "The job's metadata in Ray.", {})
    keep_cluster: bool = setting(Flag(), "Leave the pods running when the job has ended.", False)
    ttl_seconds: int | None = setting(
        Count(0, MAX_POOL), "Delete all pods this long after the job's end. Only a volume claim then keeps its files."
    )
    deadline_seconds: int | None = setting(Count(1, MAX_POOL), "Fail the job this long after its start.")
    retries: int | None = setting(Count(0, MAX_POOL), "How often a failed job runs again, on a new cluster.")

    def check(self, path: str) -> None:
        if self.keep_cluster and self.ttl_seconds:
            raise refuse(child(path, "ttl_seconds"), self.ttl_seconds, "Remove it or keep_cluster")


@dataclass(frozen=True)
class Team(Spec):
    name: str = setting(DNS_LABEL, "The team, and the name of its namespace.", required=True)
    quota: dict[str, str] = setting(
        MapOf(KEY, Quantity()), "The namespace's quota: cpu, memory, gpus, clusters, or a ResourceQuota's own keys.", {}
    )
    priority: int | None = setting(Count(-(2**31), 10**9), "Make a PriorityClass of this value for the team's pods.")
    priority_class: str | None = setting(DNS_NAME, "The pods' PriorityClass. With priority, the name to give it.")
    queue: str | None = setting(LABEL, "The LocalQueue of Kueue's that admits the cluster.")
    queue_priority: str | None = setting(LABEL, "The cluster's WorkloadPriorityClass in Kueue.")

    def check(self, path: str) -> None:
        for key in self.quota:
            if key not in QUOTA_KEYS and key.isalpha() and (close := nearest(key, QUOTA_KEYS)):
                raise InputError(f"{path}.quota.{key} is not a known key. Did you mean {close}?")
        if self.queue_priority and not self.queue:
            raise refuse(child(path, "queue_priority"), self.queue_priority, f"Set {child(path, 'queue')} too")


@dataclass(frozen=True)
class SpotNodes(Spec):
    node_selector: dict[str, str] = setting(LABELS, "The labels of a Spot node.", required=True)
    tolerations: tuple[dict[str, Any], ...] = setting(ListOf(Fields()), "What tolerates a Spot node's taints.", [])

    def check(self, path: str) -> None:
        if not self.node_selector:
            raise InputError(f"{child(path, 'node_selector')} is empty. Give a label that only Spot nodes have.")


@dataclass(frozen=True)
class KubernetesCluster(Spec):
    name: str = setting(Name(), "The cluster's name.", "ray")
    kubeconfig: str | None = setting(Text(), "The kubeconfig file. By default KUBECONFIG's, or ~/.kube/config.")
    context: str | None = setting(Text(), "The kubeconfig's context. By default its current one.")
    namespace: str | None = setting(DNS_LABEL, "By default the team's, or else the context's.")
    platform: str | None = setting(Choice(("aks", "gke", "eks", "karpenter")), "Whose marks Spot nodes carry.")
    spot_nodes: SpotNodes | None = setting(Section(SpotNodes), "The marks of Spot nodes on any other platform.")
    aks: Aks | None = setting(Section(Aks), "The AKS cluster to add node pools to, and to get the kubeconfig from.")
    operator: Operator = setting(Section(Operator), "The KubeRay operator.", {})
    team: Team | None = setting(Section(Team), "The team's namespace, quota, priority and queue.")
    head: Group = setting(Section(Group), "The head's pod.", {})
    pools: dict[str, Pool] = setting(MapOf(POOL_NAME, Section(Pool)), "The worker groups, by name.", {"cpu": {}})
    autoscaler: Autoscaler = setting(Section(Autoscaler), "Ray's autoscaler.", {})
    job: Job = setting(Section(Job), "The RayJob that is applied when ray_entrypoint is set.", {})
    labels: dict[str, str] = setting(LABELS, "Labels of the RayCluster or RayJob.", {})
    annotations: dict[str, str] = setting(MapOf(KEY, Word()), "Annotations of the RayCluster or RayJob.", {})
    spec: dict[str, Any] = setting(Fields(), "Fields of the RayCluster's spec, merged over ours.", {})
    vars: dict[str, Any] = setting(VARIABLES, "Variables for every pod.", {})

    @property
    def groups(self) -> dict[str, Group]:
        """The head, then the pools."""
        return {HEAD: self.head, **self.pools}

    @property
    def given_namespace(self) -> str | None:
        return self.team.name if self.team else self.namespace

    @property
    def known_platform(self) -> str | None:
        return "aks" if self.aks else self.platform

    def is_spot(self, group: str) -> bool:
        if group == HEAD:
            return False
        spot = self.pools[group].spot
        return bool(self.known_platform or self.spot_nodes) if spot is None else bool(spot)

    def check(self, path: str) -> None:
        for name in (HEAD, "headgroup"):
            if name in self.pools:
                raise InputError(f"pools.{name} has the name of the head's group. Rename it.")
        if self.vars.get("ray_cluster_name", self.name) != self.name:
            raise refuse("vars.ray_cluster_name", self.vars["ray_cluster_name"], "Remove it: the key name sets it")
        if self.team and self.namespace not in (None, self.team.name):
            raise refuse("namespace", self.namespace, f"Remove it: the team's namespace is {self.team.name}")
        if self.team and self.team.queue and len(self.pools) > KUEUE_POOLS:
            raise InputError(f"pools has {len(self.pools)} pools. Kueue admits {KUEUE_POOLS} at most: merge some.")
        if self.spot_nodes and self.platform:
            raise refuse("platform", self.platform, "Keep either it or spot_nodes")
        head = mapping("spec.headGroupSpec", self.spec.get("headGroupSpec", {}))
        given = {*self.spec, *(f"headGroupSpec.{key}" for key in head)}
        for key, instead in _MANAGED.items():
            if key in given:
                raise InputError(f"spec.{key} is set, which rayfleet manages. Use {instead}.")
        _check_shapes("autoscaler.options", self.autoscaler.options)
        for key in ("env", "volumeMounts"):
            _check_named(f"autoscaler.options.{key}", self.autoscaler.options.get(key))
        _check_shapes(
            "operator.values",
            {key: self.operator.values.get(key) for key in ("nodeSelector", "tolerations", "affinity")},
        )
        self._check_aks()

    def _check_aks(self) -> None:
        for key in ("kubeconfig", "context", "spot_nodes", *(("platform",) if self.platform != "aks" else ())):
            if self.aks and getattr(self, key):
                raise InputError(f"{key} does not go with aks, which says where the cluster runs. Remove one.")
        for name, group in self.groups.items():
            if group.node_keys and not self.aks:
                raise InputError(
                    f"{path_of(name)}.{group.node_keys[0]} describes an AKS node pool. Add the section aks, or give"
                    " cpu, memory and node_selector in its place."
                )
            group.check_price(path_of(name), self.is_spot(name))
