"""Refuses manifests that the API server accepts but the operator, Kueue, the quota or the scheduler would not."""

from __future__ import annotations

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from .._cloud.spec import HEAD, path_of
from .._core import versions
from .._core.values import InputError, refuse
from . import marks
from .kinds import amount
from .spec import Job, KubernetesCluster

_RESOURCE_FLAGS = ("num-cpus", "num-gpus", "memory", "resources")
# What KubeRay gives the autoscaler's container.
AUTOSCALER_RESOURCES = {"requests": {"cpu": "500m", "memory": "512Mi"}}
# The start parameters that move a port, and the port without them.
_PORTS = {"port": 6379, "dashboard-port": 8265, "ray-client-server-port": 10001, "dashboard-agent-listen-port": 52365}


def groups(spec: Mapping[str, Any]) -> dict[str, Any]:
    return {HEAD: spec["headGroupSpec"], **{group["groupName"]: group for group in spec.get("workerGroupSpecs", ())}}


def head(ray: Mapping[str, Any]) -> dict[str, Any]:
    """The template of the head's pod, in a RayCluster or a RayJob."""
    spec = ray["spec"].get("rayClusterSpec", ray["spec"])
    template: dict[str, Any] = spec.get("headGroupSpec", {}).get("template", {})
    return template


def port(params: Mapping[str, str], flag: str) -> int:
    return int(params.get(flag, _PORTS[flag]))


def never_restarts(spec: Mapping[str, Any]) -> bool:
    """For the second autoscaler, KubeRay gives every new pod the restartPolicy Never."""
    return bool(spec.get("enableInTreeAutoscaling")) and spec.get("autoscalerOptions", {}).get("version") == "v2"


def off_spot(cluster: KubernetesCluster, path: str, pod: Mapping[str, Any], what: str) -> None:
    spot = marks.spot(cluster)
    tolerated = {each.get("key") for each in pod.get("tolerations") or () if isinstance(each, Mapping)}
    if None in tolerated and not (spot.affinity_against(pod) or pod.get("nodeSelector") or pod.get("affinity")):
        raise InputError(f"{path} tolerates every taint, that of Spot nodes too. Name the taint's key: {what}.")
    selected = pod.get("nodeSelector") or {}
    if tolerated & {each.get("key") for each in spot.tolerations} or spot.node_selector.items() <= selected.items():
        raise InputError(f"{path} selects or tolerates Spot nodes. Remove that: {what}.")


def _check_group(path: str, group: Mapping[str, Any], spec: Mapping[str, Any]) -> None:
    params, pod = group["rayStartParams"], group["template"]["spec"]
    if "labels" in params:
        raise refuse(f"{path}.start_params.labels", params["labels"], "KubeRay refuses it: use ray_labels")
    for flag in _RESOURCE_FLAGS if group.get("resources") else ():
        if flag in params:
            raise InputError(f"{path} has resources, and the start parameter {flag}. KubeRay takes one or the other.")
    for flag in _PORTS.keys() & params.keys():
        if not (params[flag].isdecimal() and 0 < port(params, flag) < 2**16):
            raise refuse(f"The start parameter {flag} of {path}", params[flag], "Give a port from 1 to 65535")
    names = [container.get("name") for container in pod["containers"]]
    if len(set(names)) < len(names):
        raise refuse(f"The list of containers of {path}", names, "Give each a name of its own")
    for variable in pod["containers"][0].get("env", ()):
        # KubeRay sets this variable only where the container does not.
        if variable.get("name") == "RAY_AUTH_MODE" and variable.get("value") != spec["authOptions"]["mode"]:
            fix = "Remove it: ray_auth_mode turns authentication on and off"
            raise refuse(f"RAY_AUTH_MODE in {path}.container.env", variable.get("value"), fix)
    if not spec.get("enableInTreeAutoscaling"):
        return
    if never_restarts(spec) and pod.get("restartPolicy", "Never") != "Never":
        fix = "Remove it: with the autoscaler, KubeRay replaces a pod whose Ray has ended"
        raise refuse(f"{path}.pod.restartPolicy", pod["restartPolicy"], fix)
    resources = pod["containers"][0]["resources"]
    if "num-cpus" not in params and not any("cpu" in resources.get(key, ()) for key in ("requests", "limits")):
        raise InputError(f"{path} says nothing of its CPUs, which the autoscaler must know. Set {path}.cpu.")


def _check_autoscaler(cluster: KubernetesCluster, spec: Mapping[str, Any]) -> None:
    if not cluster.pools:
        raise InputError("ray_autoscaler is true, and pools is empty. Add a pool, or unset it.")
    options, gcs = spec["autoscalerOptions"], port(spec["headGroupSpec"]["rayStartParams"], "port")
    if gcs != _PORTS["port"] and not (options.get("command") or options.get("args")):
        fix = f"Remove it, or give each pool a count: KubeRay's autoscaler looks for the head on port {_PORTS['port']}"
        raise refuse("The start parameter port of head", gcs, fix)


def _check_quota(cluster: KubernetesCluster, spec: Mapping[str, Any]) -> None:
    """A quota refuses single pods, which would leave half a cluster."""
    pods = [
        (group.get("replicas", 1), container.get("resources") or {})
        for group in groups(spec).values()
        for container in group["template"]["spec"]["containers"]
    ]
    if spec.get("enableInTreeAutoscaling"):
        pods.append((1, spec["autoscalerOptions"].get("resources") or AUTOSCALER_RESOURCES))
    for key, resource in (("cpu", "cpu"), ("memory", "memory"), ("gpus", marks.GPU)):
        if cluster.team and key in cluster.team.quota:
            asked = [(count, {**each.get("limits", {}), **each.get("requests", {})}) for count, each in pods]
            total = sum((count * (amount(each.get(resource, 0)) or 0) for count, each in asked), Decimal(0))
            if total > (amount(cluster.team.quota[key]) or 0):
                shown = f"{float(total) / 2**30:g}Gi" if key == "memory" else f"{float(total):g}"
                fix = f"The cluster starts with {shown}, its head included: raise the quota or shrink the cluster"
                raise refuse(f"team.quota.{key}", cluster.team.quota[key], fix)


def check(cluster: KubernetesCluster, spec: Mapping[str, Any], kind: str) -> None:
    for name, group in groups(spec).items():
        _check_group(path_of(name), group, spec)
    off_spot(cluster, HEAD, spec["headGroupSpec"]["template"]["spec"], "the head's eviction would end the cluster")
    off_spot(cluster, "operator.values", cluster.operator.values, "only the operator replaces evicted pods")
    version = str(spec["rayVersion"])
    if spec["authOptions"]["mode"] == "token" and versions.numbers(version) < versions.numbers(versions.OLDEST_RAY)[:2]:
        raise refuse("The images' Ray", version, f"Use {versions.OLDEST_RAY} or newer: older releases have no tokens")
    if spec.get("enableInTreeAutoscaling"):
        _check_autoscaler(cluster, spec)
    if (amount(spec.get("autoscalerOptions", {}).get("idleTimeoutSeconds", 0))) is None:
        raise InputError(
            "autoscaler.options.idleTimeoutSeconds is no number of 0 or more. Use ray_worker_idle_minutes."
        )
    if kind == "RayJob" and "upgradeStrategy" in spec:
        raise InputError("spec.upgradeStrategy is set, which a RayJob's cluster may not have. Remove it.")
    if kind == "RayJob" and cluster.team and cluster.team.queue and cluster.job.keep_cluster:
        raise refuse("job.keep_cluster", True, "Kueue admits only a job whose cluster ends with it: remove it")
    if kind != "RayJob" and cluster.job != Job():
        raise InputError("job is set, and ray_entrypoint is not. Set that to run a RayJob, or remove job.")
    _check_quota(cluster, spec)
