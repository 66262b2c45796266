"""A cluster file and its variables as Kubernetes objects."""

from __future__ import annotations

import base64
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from .._cloud.spec import HEAD
from .._core import versions
from .._core.settings import SettingsWithSecrets
from . import additions, ending, formats, images, marks, pods, rules, safeguards
from .pods import Data, filled, merge
from .spec import QUOTA_KEYS, KubernetesCluster

QUOTA = "rayfleet"
# This leaves time to read the end of a job's output, which is deleted with its head.
_TTL = 30
# Ray's autoscaler reads these from the RayCluster as it runs.
_LIVE_OPTIONS = ("idleTimeoutSeconds", "upscalingMode")


@dataclass
class Desired:
    """`settings` has each group's typed variables, the secret ones too, and those of the whole cluster under ""."""

    cluster: KubernetesCluster
    settings: Mapping[str, SettingsWithSecrets]
    namespace: str | None
    defaults: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    # These come from the running cluster: its version of Ray, each Secret's revision, and its groups.
    version: str | None = None
    revisions: Mapping[str, str] = field(default_factory=dict)
    running: Mapping[str, formats.Running] = field(default_factory=dict)
    # For a RayJob: its head may outlast it, and its entrypoint is the supervisor of a `run`.
    keeps_head: bool = False
    for_run: bool = False
    for_gitops: bool = False

    @property
    def shared(self) -> SettingsWithSecrets:
        return self.settings[""]

    @property
    def kind(self) -> str:
        return "RayJob" if self.shared["entrypoint"] else "RayCluster"

    @property
    def needs_results(self) -> bool:
        """Whether it is a RayJob, and the file does not say how long its head stays."""
        job = self.cluster.job
        return self.kind == "RayJob" and not job.keep_cluster and job.ttl_seconds is None

    def metadata(self, name: str, **labels: str) -> Data:
        own = {**labels, **marks.OURS, marks.CLUSTER: self.cluster.name}
        return filled({"name": name, "namespace": self.namespace, "labels": own})


def namespace(name: str) -> Data:
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": dict(marks.OURS)}}


def team(desired: Desired) -> list[Data]:
    """What the clusters of a namespace share."""
    given, labels = desired.cluster.team, dict(marks.OURS)
    made: list[Data] = []
    if desired.namespace and desired.namespace != "default":
        made.append(namespace(desired.namespace))
    if given and given.quota:
        metadata = {"name": QUOTA, "namespace": desired.namespace, "labels": labels}
        hard = {QUOTA_KEYS.get(key, key): value for key, value in given.quota.items()}
        made.append({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": {"hard": hard}})
    if given and given.priority is not None:
        metadata = {"name": given.priority_class or f"ray-{given.name}", "labels": labels}
        version = "scheduling.k8s.io/v1"
        made.append({"apiVersion": version, "kind": "PriorityClass", "metadata": metadata, "value": given.priority})
    return made


def _variables(settings: SettingsWithSecrets) -> dict[str, str]:
    return {**filled({"PIP_INDEX_URL": settings["pip_index_url"]}), **settings["env_vars"]}


def _secret_of(desired: Desired, group: str) -> str | None:
    variables = _variables(desired.settings[group])
    own = "" if variables == _variables(desired.shared) else f"-{group}"
    return f"{desired.cluster.name}-env{own}" if variables else None


def _token_secret(desired: Desired) -> str | None:
    """Without one, the operator makes a token."""
    is_given = desired.shared["auth_token"] and desired.shared["auth_mode"] == "token"
    return f"{desired.cluster.name}-token" if is_given else None


def secrets(desired: Desired) -> list[Data]:
    contents = {_secret_of(desired, group): _variables(desired.settings[group]) for group in desired.cluster.groups}
    contents[_token_secret(desired)] = {"auth_token": desired.shared["auth_token"] or ""}
    return [
        {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {**desired.metadata(name), "annotations": {marks.REVISION: desired.revisions.get(name, "")}},
            "data": {key: base64.b64encode(value.encode()).decode() for key, value in content.items()},
        }
        for name, content in contents.items()
        if name
    ]


def _autoscaling(desired: Desired) -> Data:
    given, pools = desired.cluster.autoscaler, desired.cluster.pools.values()
    enabled = desired.shared["autoscaler"]
    if not (any(pool.bounds[0] < pool.bounds[2] for pool in pools) if enabled is None else enabled):
        return {}
    idle = round(desired.shared["worker_idle_minutes"] * 60)
    options = merge({"version": "v2", "idleTimeoutSeconds": idle}, given.options)
    return {"enableInTreeAutoscaling": True, "autoscalerOptions": options}


def _first_format(desired: Desired, head_memory: str | None = None) -> Data:
    """The RayCluster's spec in format 1. `head_memory` replaces the usual default."""
    cluster, given = desired.cluster, images.Images(desired.cluster, desired.settings)
    version = given.ray(desired.version)
    python = given.default_python(version, {name: group.image for name, group in desired.running.items()})
    groups = {}
    for name in cluster.groups:
        own = desired.settings[name]
        defaults = {"memory": head_memory if name == HEAD else None, **filled(desired.defaults.get(name, {}))}
        settings: SettingsWithSecrets = {**own, "version": version, "python_version": images.python_for(own, python)}
        groups[name] = pods.group_spec(cluster, name, settings, _secret_of(desired, name), defaults)
    images.require_one_python(
        {name: group["template"]["spec"]["containers"][0]["image"] for name, group in groups.items()}
    )
    workers = []
    for name, pool in cluster.pools.items():
        low, first, high = pool.bounds
        workers.append({"groupName": name, "replicas": first, "minReplicas": low, "maxReplicas": high, **groups[name]})
    ours = {
        "rayVersion": version,
        "authOptions": filled({"mode": desired.shared["auth_mode"], "secretName": _token_secret(desired)}),
        **_autoscaling(desired),
        "headGroupSpec": groups[HEAD],
        "workerGroupSpecs": workers,
    }
    spec: Data = json.loads(json.dumps(merge(filled(ours), cluster.spec)))
    return spec


def _fingerprints(desired: Desired, spec: Data) -> dict[str, str]:
    """By group, of all that its pods are started with in format 1."""
    options = {key: value for key, value in spec.get("autoscalerOptions", {}).items() if key not in _LIVE_OPTIONS}
    found = {}
    for name, group in rules.groups(spec).items():
        started = [group.get(key) for key in ("labels", "resources", "rayStartParams", "template")]
        started += [spec["authOptions"], spec.get("gcsFaultToleranceOptions"), options if name == HEAD else None]
        started += [
            desired.revisions.get(secret or "") for secret in (_secret_of(desired, name), _token_secret(desired))
        ]
        found[name] = versions.fingerprint(started)
    return found


def _left_in_first_format(desired: Desired) -> set[str]:
    """The groups that run in format 1 with unchanged settings, if the head is one of them."""
    first = {name: group.fingerprint for name, group in desired.running.items() if group.format == 1}
    wanted = _fingerprints(desired, _first_format(desired, formats.FIRST_HEAD_MEMORY)) if first else {}
    kept = {name for name, mark in wanted.items() if first.get(name) == mark}
    return kept if HEAD in kept else set()


def _cluster_spec(desired: Desired) -> Data:
    kept = _left_in_first_format(desired)
    spec = _first_format(desired, formats.FIRST_HEAD_MEMORY if kept else None)
    rules.check(desired.cluster, spec, desired.kind)
    for name, mark in _fingerprints(desired, spec).items():
        group, settings, secret = rules.groups(spec)[name], desired.settings[name], _secret_of(desired, name)
        template = group["template"]
        if name not in kept:
            mark = versions.fingerprint([mark, formats.LATEST, bool(kept), rules.never_restarts(spec)])
            safeguards.add(group, settings, desired.cluster.is_spot(name), with_keepalive=not kept)
            if name == HEAD:
                safeguards.add_to_head(spec, settings, secret)
            else:
                safeguards.add_to_pool(group, settings, secret)
            additions.add(template, _variables(settings), name == HEAD, desired.kind == "RayJob")
            if name == HEAD:
                # Each attempt at a RayJob starts from the image, as it would without a volume.
                restores, cluster = desired.kind == "RayCluster" or desired.for_run, desired.cluster
                additions.add_program(group, cluster.name, restores, desired.for_gitops, cluster.annotations)
            template["metadata"]["annotations"][marks.FORMAT] = str(formats.LATEST)
        template["metadata"]["annotations"][marks.TEMPLATE] = mark
    return spec


def _job_spec(desired: Desired, spec: Data) -> Data:
    import yaml

    job, runtime_env = desired.cluster.job, desired.shared["runtime_env"]
    return filled(
        {
            "entrypoint": desired.shared["entrypoint"],
            # KubeRay's default pastes the entrypoint, unquoted, into the shell of one more pod.
            "submissionMode": "HTTPMode",
            "jobId": desired.shared["job_id"],
            "runtimeEnvYAML": yaml.safe_dump(json.loads(json.dumps(runtime_env))) if runtime_env else None,
            "metadata": job.metadata,
            "shutdownAfterJobFinishes": not job.keep_cluster,
            "ttlSecondsAfterFinished": _TTL if job.ttl_seconds is None and not job.keep_cluster else job.ttl_seconds,
            # A run's supervisor sees to these two, so that the head and its files stay.
            **({} if desired.for_run else {"activeDeadlineSeconds": job.deadline_seconds, "backoffLimit": job.retries}),
            "rayClusterSpec": spec,
        }
    )


def ray(desired: Desired) -> Data:
    """The RayCluster or the RayJob. It never has `suspend`, which is Kueue's."""
    cluster, spec = desired.cluster, _cluster_spec(desired)
    labels, annotations = dict(cluster.labels), dict(cluster.annotations)
    if cluster.team and cluster.team.queue:
        priority = cluster.team.queue_priority
        labels.update(filled({marks.QUEUE: cluster.team.queue, "kueue.x-k8s.io/priority-class": priority}))
        if spec.get("enableInTreeAutoscaling"):
            annotations[marks.ELASTIC] = "true"
    made: Data = {
        "apiVersion": "ray.io/v1",
        "kind": desired.kind,
        "metadata": filled({**desired.metadata(cluster.name, **labels), "annotations": annotations}),
        "spec": _job_spec(desired, spec) if desired.kind == "RayJob" else spec,
    }
    if desired.for_run:
        made["metadata"].setdefault("annotations", {})[marks.RUN] = "true"
    elif desired.kind == "RayJob" and marks.annotation(spec["headGroupSpec"]["template"], marks.FORMAT):
        additions.run_once(made)
        additions.run_in_folder(made, desired.shared["runtime_env"], _variables(desired.settings[HEAD]))
    if desired.keeps_head and ending.can_keep_head(made):
        ending.keep_head(made)
    return made
