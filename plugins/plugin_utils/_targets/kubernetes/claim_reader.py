"""A small pod through which results are fetched from the claim while no head runs."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import IO

from ....module_utils._kubernetes import manifests, marks, on_head, readiness, rules
from ....module_utils._kubernetes.additions import JOBS_PATH, JOBS_VOLUME
from ....module_utils._kubernetes.api import ApiError, Forbidden, Object, title
from ....module_utils._ray.job_folders import Home, JobFolders
from ....module_utils._system.system import HostError
from .head import SILENT_SECONDS
from .polling import polls
from .session import Session

# The copy of the home has only what jobs wrote.
HOME = Home(1)
# If the controller is killed, the pod ends by itself.
_LIFE_SECONDS = 12 * 3600
_FORCED_SECONDS = 120
_SIZE = {"cpu": "500m", "memory": "512Mi"}
# With these of the head's, it has the same user, and may run wherever the volume is.
_OF_THE_POD = ("securityContext", "serviceAccountName", "imagePullSecrets", "nodeSelector", "affinity", "tolerations")
_OF_THE_CONTAINER = ("image", "imagePullPolicy", "securityContext")


def _manifest(session: Session, claim: Object) -> Object:
    desired, (job, cluster) = session.desired(session.namespace), session.find()
    head = rules.head(job or cluster or manifests.ray(desired))["spec"]
    container = {
        **{key: value for key, value in head["containers"][0].items() if key in _OF_THE_CONTAINER},
        "name": "reader",
        "command": ["sleep", str(_LIFE_SECONDS)],
        "resources": {"requests": _SIZE, "limits": _SIZE},
        "volumeMounts": [{"name": JOBS_VOLUME, "mountPath": JOBS_PATH}],
    }
    spec = {
        **{key: value for key, value in head.items() if key in _OF_THE_POD},
        "containers": [container],
        "volumes": [{"name": JOBS_VOLUME, "persistentVolumeClaim": {"claimName": claim["metadata"]["name"]}}],
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 1,
    }
    metadata = desired.metadata(f"{session.cluster.name}-reader-", **{marks.READER: "true"})
    metadata["generateName"] = metadata.pop("name")
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def _await(session: Session, made: Object) -> None:
    limit = session.settings["join_timeout"]
    limit = min(limit, _FORCED_SECONDS) if session.settings["force"] else limit
    for age in polls():
        pod = session.api.get("Pod", made["metadata"]["name"], session.namespace)
        if pod and "running" in readiness.ray_container(pod).get("state", {}):
            return
        if not pod or age > limit or pod["status"].get("phase") == "Failed" or readiness.is_stuck({}, [pod]):
            why = readiness.explain([], [pod or made], session.events())
            raise ApiError(" ".join([f"{title(made)}, which was to read it, has not started.", *why]))


@contextlib.contextmanager
def opened(session: Session, claim: Object) -> Iterator[JobFolders]:
    """Raises ApiError if the pod does not start."""
    pod = session.api.create(_manifest(session, claim))
    enter = ["env", f"HOME={on_head.home_copy(JOBS_PATH, session.cluster.name)}"]

    def execute(words: Sequence[str], line: bytes, out: IO[bytes]) -> None:
        try:
            session.api.execute(pod, [*enter, *words], line, out, SILENT_SECONDS)
        except ApiError as error:
            raise HostError(str(error)) from None

    try:
        _await(session, pod)
        yield JobFolders(JOBS_PATH, execute, "python", "python")
    finally:
        session.api.delete(pod)


def remove_leftovers(session: Session) -> None:
    """Kubernetes keeps a claim for as long as any pod names it."""
    with contextlib.suppress(Forbidden):
        for pod in session.api.list("Pod", session.namespace, marks.READER, names_only=True):
            if marks.is_ours(pod, session.cluster.name) and not marks.is_terminating(pod):
                session.delete(pod)
