"""How a RayJob ends so that its results wait for a controller: the workers go, and the head's pod stays."""

from __future__ import annotations

from .._core.values import InputError
from . import marks
from .pods import Data

_FOR_EVER = 2**31 - 1
_WORKERS = "DeleteWorkers"


def keeps_head(job: Data | None) -> bool:
    return bool(job and marks.annotation(job, marks.KEEPS_HEAD))


def can_keep_head(job: Data) -> bool:
    """Only one of the three ways below acts on a job that is past its deadline and still runs."""
    has_rules = not marks.label(job, marks.QUEUE) and not job["spec"]["rayClusterSpec"].get("enableInTreeAutoscaling")
    return has_rules or not job["spec"].get("activeDeadlineSeconds")


def refuse_loss(job: Data) -> None:
    """For a job that nobody waits for, and whose folders are in no claim."""
    if not keeps_head(job):
        raise InputError(
            "The head has no volume claim, and with job.deadline_seconds KubeRay cannot keep the head of a RayJob that "
            "is queued or autoscaled. Since nothing waits for the job, the job's files would be lost. Use `run`, or "
            "set job.ttl_seconds if the job writes its results elsewhere."
        )


def keep_head(job: Data) -> None:
    spec = job["spec"]
    job["metadata"].setdefault("annotations", {})[marks.KEEPS_HEAD] = "true"
    spec.pop("ttlSecondsAfterFinished", None)
    if spec["rayClusterSpec"].get("enableInTreeAutoscaling"):
        # KubeRay leaves such a cluster's workers to the autoscaler, which deletes them once they are idle.
        spec.update(shutdownAfterJobFinishes=True, ttlSecondsAfterFinished=_FOR_EVER)
        for group in spec["rayClusterSpec"].get("workerGroupSpecs", ()):
            group["minReplicas"] = 0
    elif marks.label(job, marks.QUEUE):
        # Kueue insists on shutdownAfterJobFinishes, which KubeRay allows only beside this older form, and then ignores.
        policies = {outcome: {"policy": _WORKERS} for outcome in ("onSuccess", "onFailure")}
        spec.update(shutdownAfterJobFinishes=True, deletionStrategy=policies)
    else:
        conditions = ({"jobStatus": "SUCCEEDED"}, {"jobDeploymentStatus": "Failed"})
        rules = [{"policy": _WORKERS, "condition": condition} for condition in conditions]
        spec.update(shutdownAfterJobFinishes=False, deletionStrategy={"deletionRules": rules})
