"""Works out from a RayCluster's status, pods and events whether it is ready, and why not."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from .._cloud.spec import HEAD
from . import marks, rules
from .kinds import amount
from .pods import SETUP_FAILED, SETUP_VARIABLE, Data

_INVALID = "InvalidRayClusterSpec"
# The operator gives that reason also for a spec that it goes on to use.
_ONLY_A_WARNING = "RayCluster spec warning"
_PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName")
_STUCK = (*_PULL_FAILURES, "CrashLoopBackOff", "CreateContainerConfigError")
_EVENTS = 12


def condition(item: Mapping[str, Any], kind: str) -> Data:
    return next((each for each in item.get("status", {}).get("conditions") or () if each["type"] == kind), {})


def holds(item: Mapping[str, Any], kind: str) -> bool:
    return condition(item, kind).get("status") == "True"


def group_of(pod: Data) -> str:
    return HEAD if marks.label(pod, "ray.io/node-type") == "head" else marks.label(pod, "ray.io/group") or ""


def is_ready(pod: Data) -> bool:
    return holds(pod, "Ready") and not marks.is_terminating(pod)


def is_suspended(item: Data) -> bool:
    """A suspended RayCluster resumes only if `suspend` is there and is false."""
    return bool(item["spec"].get("suspend", holds(item, "RayClusterSuspended")))


def ray_container(pod: Data) -> Data:
    """The status of Ray's container, which is the first of the spec. The statuses are in another order."""
    name = pod["spec"]["containers"][0]["name"]
    return next((each for each in pod.get("status", {}).get("containerStatuses", ()) if each["name"] == name), {})


def ray_is_ready(pod: Data) -> bool:
    return bool(ray_container(pod).get("ready")) and not marks.is_terminating(pod)


def head(pods: Sequence[Data]) -> Data | None:
    """The head, if its Ray container runs. The pod's own Ready is also false for a busy Ray, or an ended sidecar."""
    there = (pod for pod in pods if group_of(pod) == HEAD and not marks.is_terminating(pod))
    return next((pod for pod in there if "running" in ray_container(pod).get("state", {})), None)


def restarting_head(pods: Sequence[Data]) -> Data | None:
    """A head whose Ray has run, and is yet to be restarted in the same pod. Its volumes still hold their files."""
    for pod in pods:
        status = ray_container(pod)
        ended = status.get("state", {}).get("terminated") or status.get("lastState", {}).get("terminated")
        stays = pod["spec"].get("restartPolicy") != "Never" and not marks.is_terminating(pod)
        if group_of(pod) == HEAD and stays and ended and ended.get("exitCode") != SETUP_FAILED:
            return pod
    return None


def ended_sidecars(pod: Data) -> list[str]:
    """The containers beside a running Ray that have ended for good. KubeRay leaves such a pod unready for ever."""
    if pod["spec"].get("restartPolicy") != "Never" or "running" not in ray_container(pod).get("state", {}):
        return []
    return [each["name"] for each in pod["status"]["containerStatuses"] if "terminated" in each["state"]]


def stale(cluster: Data, pods: Sequence[Data]) -> list[Data]:
    """KubeRay keeps a pod whose template has changed, or whose group is gone."""
    groups = rules.groups(cluster["spec"])
    wanted = {name: marks.annotation(group["template"], marks.TEMPLATE) for name, group in groups.items()}
    own = (pod for pod in pods if marks.annotation(pod, marks.TEMPLATE) and not marks.is_terminating(pod))
    return [pod for pod in own if marks.annotation(pod, marks.TEMPLATE) != wanted.get(group_of(pod))]


def replicas(cluster: Data) -> dict[str, int]:
    """The number of workers that the operator wants, by pool."""
    return {
        group["groupName"]: (not group.get("suspend"))
        * min(max(group.get("replicas", 0), group.get("minReplicas", 0)), group.get("maxReplicas", 2**31))
        for group in cluster["spec"].get("workerGroupSpecs") or ()
    }


def unmet_conditions(
    cluster: Data, pods: Sequence[Data], first: Mapping[str, int], enough: int | None = None
) -> list[str]:
    """What keeps the cluster from being ready.

    `first` is the file's count for each pool. What the autoscaler wants beyond it is not waited for.
    """
    status, aimed = cluster.get("status", {}), replicas(cluster)
    if not status.get("conditions"):
        return ["the operator has not written its status"]
    asked = {pool: min(count, first.get(pool, count)) for pool, count in aimed.items()}
    old = {pod["metadata"]["uid"] for pod in stale(cluster, pods)}
    ready = Counter(group_of(pod) for pod in pods if is_ready(pod) and pod["metadata"]["uid"] not in old)
    # The status lags behind the pods, and after a change behind the spec.
    workers = min(status.get("readyWorkerReplicas", 0), sum(ready[pool] for pool in asked) if pods else 2**31)
    found = [] if holds(cluster, "HeadPodReady") and (ready[HEAD] or not pods) else ["the head is not ready"]
    if old:
        found.append(f"{len(old)} pods still have the old settings")
    if enough is not None and workers >= enough:
        return found
    short = [
        f"{pool} has {ready[pool]} of {count} workers ready" for pool, count in asked.items() if ready[pool] < count
    ]
    if pods and short:
        found += short
    elif workers < sum(asked.values()):
        found.append(f"{workers} of {sum(asked.values())} workers are ready")
    if not found and status.get("desiredWorkerReplicas", 0) != sum(aimed.values()):
        found.append("the operator has not seen the new counts")
    # It turns true only once every pod is ready, which the autoscaler may put off for ever.
    if not found and asked == aimed and not holds(cluster, "RayClusterProvisioned"):
        found.append("the operator does not call it provisioned")
    return found


def _is_setting_up(pod: Data) -> bool:
    status, variables = ray_container(pod), pod["spec"]["containers"][0].get("env", ())
    is_starting = "running" in status.get("state", {}) and status.get("started") is False
    return is_starting and any(each["name"] == SETUP_VARIABLE for each in variables)


def _repeats(event: Data) -> int:
    """Repeats of an event are only counted."""
    return int((event.get("series") or event).get("count") or 1)


def unready_reason(pod: Data) -> str:
    """Why a pod is not ready, if its status gives a reason."""
    status = pod.get("status", {})
    for container in (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())):
        waiting, ended = container["state"].get("waiting", {}), container["state"].get("terminated", {})
        if waiting.get("reason") in _STUCK:
            return f"{waiting['reason']} {waiting.get('message', '')}".strip()
        if ended.get("exitCode") or container["name"] in ended_sidecars(pod):
            last = "".join(ended.get("message", "").strip().splitlines()[-1:])
            return f"{container['name']} ended with status {ended['exitCode']} ({ended.get('reason')}) {last}".strip()
    if _is_setting_up(pod):
        return "Ray has not started: it waits for ray_pip_packages, ray_setup_commands and ray_pre_start_commands."
    scheduled = condition(pod, "PodScheduled")
    return str(scheduled.get("message", "") if scheduled.get("status") == "False" else status.get("message", ""))


def failed_setups(cluster: Data, pods: Sequence[Data], events: Sequence[Data]) -> dict[str, str]:
    """The last output of each pod whose setup failed. For a deleted pod, it is in an event of the operator."""
    found = {}
    pattern = rf"(?s)Deleted \w+ Pod [^/]+/(\S+);.*ExitCode:{SETUP_FAILED},.*?Message:(.*?)(,StartedAt:.*)?"
    for event in events:
        about = event["involvedObject"].get("uid") == cluster["metadata"]["uid"]
        if about and (parts := re.fullmatch(pattern, event.get("message", ""))):
            found.update({parts[1] + "+" * repeat: parts[2].strip() for repeat in range(min(_repeats(event), 99))})
    for pod in pods:
        for container in pod.get("status", {}).get("containerStatuses", ()):
            for state in (container["state"], container.get("lastState", {})):
                if state.get("terminated", {}).get("exitCode") == SETUP_FAILED and not is_ready(pod):
                    name = pod["metadata"]["name"] + "+" * container.get("restartCount", 0)
                    found[name] = state["terminated"].get("message", "").strip()
    return found


def is_rolled_out(deployment: Data) -> bool:
    status, wanted = deployment.get("status", {}), deployment["spec"].get("replicas", 1)
    counts = {status.get(key, 0) for key in ("replicas", "updatedReplicas", "readyReplicas")}
    return counts == {wanted} != {0} and status.get("observedGeneration", 0) >= deployment["metadata"]["generation"]


def is_stuck(cluster: Data, pods: Sequence[Data]) -> bool:
    """Waiting for a node does not count: one may be on its way."""
    unready = [pod for pod in pods if not is_ready(pod) and not marks.is_terminating(pod)]
    return holds(cluster, "ReplicaFailure") or any(
        unready_reason(pod).startswith(_STUCK) or ended_sidecars(pod) for pod in unready
    )


def warnings(events: Sequence[Data], about: Sequence[Data]) -> list[Data]:
    uids = {item["metadata"]["uid"] for item in about}
    found = (each for each in events if each.get("type") == "Warning" and each["involvedObject"].get("uid") in uids)
    return sorted(found, key=lambda each: each.get("lastTimestamp") or each.get("eventTime") or "")


def rejections(events: Sequence[Data], item: Data) -> dict[tuple[str, int], str]:
    """The operator's refusals of an object's spec, each by its event and count."""
    return {
        (each["metadata"]["uid"], _repeats(each)): f"{_INVALID}: {each['message']}"
        for each in warnings(events, [item])
        if each.get("reason") == _INVALID and not each["message"].startswith(_ONLY_A_WARNING)
    }


def explain(owners: Sequence[Data], pods: Sequence[Data], events: Sequence[Data]) -> list[str]:
    """Each cause once, however many pods share it."""
    unready = [pod for pod in pods if not is_ready(pod) and not marks.is_terminating(pod)]
    causes = {
        f"ReplicaFailure: {condition(each, 'ReplicaFailure').get('message')}": each
        for each in owners
        if holds(each, "ReplicaFailure")
    }
    causes.update({unready_reason(pod): pod for pod in unready if unready_reason(pod)})
    lines = [f"{item['kind']} {item['metadata']['name']}: {text}" for text, item in causes.items()]
    by_text = {f"{each.get('reason')}: {each.get('message')}": each for each in warnings(events, [*owners, *unready])}
    lines += [f"Event of {each['involvedObject'].get('name')}: {text}" for text, each in by_text.items()][-_EVENTS:]
    return lines


def node(pod: Data) -> Data:
    """A pod as an entry of status.json. KubeRay's readiness probe asks the pod's raylet."""
    limits = pod["spec"]["containers"][0].get("resources", {}).get("limits", {})
    names = {"cpu": "CPU", marks.GPU: "GPU", "memory": "memory"}
    return {
        "name": pod["metadata"]["name"],
        "address": pod.get("status", {}).get("podIP", ""),
        "role": "head" if group_of(pod) == HEAD else "worker",
        "pool": group_of(pod),
        "state": "alive" if ray_is_ready(pod) else "draining" if marks.is_terminating(pod) else "missing",
        "resources": {name: float(amount(limits[key]) or 0) for key, name in names.items() if key in limits},
        **({"error": unready_reason(pod)} if unready_reason(pod) and not is_ready(pod) else {}),
    }
