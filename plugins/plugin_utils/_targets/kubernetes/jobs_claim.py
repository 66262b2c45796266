"""The PersistentVolumeClaim that keeps the jobs' folders when the head's pod is lost, if the cluster gives one."""

from __future__ import annotations

import contextlib
import math
from functools import cached_property

from ....module_utils._core.values import InputError
from ....module_utils._kubernetes import marks, objects, rules
from ....module_utils._kubernetes.additions import JOBS_PATH, JOBS_VOLUME, use_claim
from ....module_utils._kubernetes.api import Api, ApiError, Forbidden, Object, title
from ....module_utils._kubernetes.kinds import amount
from ....module_utils._kubernetes.summary import ENDS
from .owners import Caller
from .session import Session

KIND = "PersistentVolumeClaim"
# The first that the cluster allows. A smaller one would fail jobs that have room in an emptyDir.
SIZES = ("50Gi", "20Gi", "5Gi")
_NO_QUOTA = f"team.quota allows no claim of {SIZES[-1]}"
# The group of the user in Ray's images. Any other user gets it as one more group.
_GROUP = 100
# `fsGroup` changes the owner of the files in every volume of a pod. In these, none of the user's files outlast the pod.
_UNHARMED = {"emptyDir", "secret", "configMap", "projected", "downwardAPI", "ephemeral", "hostPath", "nfs", "image"}
_SMALL = {"cpu": "100m", "memory": "64Mi"}
WITHOUT = f"head.pod.volumes: [{{name: {JOBS_VOLUME}, emptyDir: {{}}}}]"


def _lacks_a_group(pod: Object) -> bool:
    return "fsGroup" not in pod.get("securityContext", {})


def _has_data(pod: Object) -> bool:
    """Whether `fsGroup` would change files of the user's."""
    sources = (item for volume in pod["volumes"] for item in volume.items() if isinstance(item[1], dict))
    return any(kind not in _UNHARMED and not source.get("readOnly") for kind, source in sources)


def _forbids_root(pod: Object) -> bool:
    """Where a policy refuses root, every pod has to name another user."""
    contexts = (each.get("securityContext") or {} for each in (pod, pod["containers"][0]))
    return any(context.get("runAsNonRoot") or context.get("runAsUser") for context in contexts)


def _opener(image: str) -> Object:
    """An init container that does to this one volume what `fsGroup` does to all. Some volumes need and allow none."""
    return {
        "name": JOBS_VOLUME,
        "image": image,
        "command": ["sh", "-c", f"chgrp {_GROUP} {JOBS_PATH} && chmod g+rwxs {JOBS_PATH} || true"],
        "securityContext": {"runAsUser": 0},
        "resources": {"requests": _SMALL, "limits": _SMALL},
        "volumeMounts": [{"name": JOBS_VOLUME, "mountPath": JOBS_PATH}],
    }


def is_needed_to_end(cluster: Object | None) -> bool:
    """KubeRay clears a cluster's Redis from a pod that has the head's volumes, and starts only after the head's end."""
    return bool(cluster and cluster["spec"].get("gcsFaultToleranceOptions"))


class JobsClaim:
    def __init__(self, session: Session) -> None:
        self._session = session
        # What `up` has to create before the head.
        self.due: list[Object] = []

    @property
    def _api(self) -> Api:
        return self._session.api

    def _get(self, name: str = "") -> Object | None:
        with contextlib.suppress(Forbidden):
            return self._api.get(KIND, name or self.name, self._session.namespace)
        return None

    @cached_property
    def name(self) -> str:
        """The second serves if somebody else's claim has the first."""
        cluster = self._session.cluster.name
        usual, other = f"{cluster}-jobs", f"{cluster}.jobs"
        if live := self._get(usual):
            return usual if marks.is_ours(live, cluster) else other
        return other if (live := self._get(other)) and marks.is_ours(live, cluster) else usual

    def exists(self) -> bool:
        return bool((live := self._get()) and marks.is_ours(live, self._session.cluster.name))

    def _given(self) -> list[Object]:
        """The head's volumes in the cluster file."""
        cluster = self._session.cluster
        in_spec = rules.head({"spec": cluster.spec}).get("spec", {})
        return [*(cluster.head.pod.get("volumes") or ()), *(in_spec.get("volumes") or ())]

    def own(self) -> Object | None:
        """The claim, if we made it and the cluster file has not taken it over."""
        named = [(each.get("persistentVolumeClaim") or {}).get("claimName") for each in self._given()]
        live = None if self.name in named else self._get()
        is_own = live and marks.is_ours(live, self._session.cluster.name) and not marks.is_terminating(live)
        return live if is_own else None

    def _plain(self, size: str, namespace: str | None) -> Object:
        metadata = self._session.desired(namespace).metadata(self.name)
        spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}
        return {"apiVersion": "v1", "kind": KIND, "metadata": metadata, "spec": spec}

    def _manifest(self, size: str) -> Object:
        return Caller(self._session).marked(objects.stamped(self._plain(size, self._session.namespace)), None)

    def _sizes(self) -> list[str]:
        """Those within the team's quota, which the server may not have yet."""
        team = self._session.cluster.team
        quota = {key: amount(value) or 0 for key, value in (team.quota if team else {}).items()}
        most = quota.get("requests.storage", math.inf) if quota.get("persistentvolumeclaims", 1) else 0
        return [size for size in SIZES if (amount(size) or 0) <= most]

    @cached_property
    def _obstacle(self) -> str:
        """Why a new head cannot have the claim. If it can and there is none yet, that becomes due."""
        namespace = self._session.namespace
        if live := self._get():
            if marks.is_terminating(live):
                raise InputError(f"{title(live)} is being deleted. Run this again when it has gone.")
            if not marks.is_ours(live, self._session.cluster.name):
                return f"{title(live)} exists, and rayfleet did not make it"
            Caller(self._session).require_own(live)
            return ""
        if not all(self._api.may(verb, KIND, namespace) for verb in ("get", "create", "patch", "delete")):
            return f"you may not get, create, patch and delete persistentvolumeclaims in {namespace}"
        why = _NO_QUOTA
        for manifest in map(self._manifest, self._sizes()):
            try:
                tried = self._try(manifest)
            except ApiError as error:
                if error.status not in (400, 403, 422):
                    raise
                why = str(error).rstrip(".")
                continue
            # The server fills in the default class, so no right to list the classes is needed.
            if not tried["spec"].get("storageClassName"):
                return "the cluster has no default StorageClass"
            self.due = [manifest]
            return ""
        return why

    def _try(self, manifest: Object) -> Object:
        """A dry run. For a namespace that is yet to be made, it is in `default`."""
        try:
            return self._api.apply(manifest, dry_run=True)
        except ApiError as error:
            if error.status != 404:
                raise
        moved = {**manifest["metadata"], "name": f"{self.name}-trial", "namespace": "default"}
        return self._api.apply({**manifest, "metadata": moved}, dry_run=True)

    def attach(self, ray: Object, live: Object | None) -> Object:
        """Put the claim in the head of a RayCluster or RayJob. A `live` head that stays keeps its volume."""
        head, before = rules.head(ray), rules.head(live) if live else {}
        pod = head["spec"]
        volume = next((each for each in pod.get("volumes", ()) if each["name"] == JOBS_VOLUME), None)
        if not volume or any(each.get("name") == JOBS_VOLUME for each in self._given()):
            return ray
        if name := marks.annotation(before, marks.CLAIM):
            self.name = name
            # A RayJob that has ended gets no other head, and its claim goes once the results are fetched.
            if (live or {}).get("status", {}).get("jobDeploymentStatus") not in ENDS:
                self._renew()
        elif marks.annotation(before, marks.TEMPLATE) == marks.annotation(head, marks.TEMPLATE):
            return ray
        elif why := self._why_not(pod):
            line = f"The jobs' folders end with the head's pod, since {why}. head.pod.volumes can give them a volume."
            self._session.lines += [line] * (line not in self._session.lines)
            return ray
        self._let_ray_write(pod)
        use_claim(pod, self.name)
        head["metadata"]["annotations"][marks.CLAIM] = self.name
        return ray

    def _renew(self) -> None:
        """A head whose claim somebody has deleted would never start."""
        with contextlib.suppress(Forbidden):
            if not self._api.get(KIND, self.name, self._session.namespace) and self._obstacle:
                self.due = [self._manifest(SIZES[0])]

    def _why_not(self, pod: Object) -> str:
        if _lacks_a_group(pod) and _has_data(pod) and _forbids_root(pod) and not self._assigns_groups:
            return "a claim needs root, or head.pod.securityContext.fsGroup, which also changes the other volumes"
        return self._obstacle

    @cached_property
    def _assigns_groups(self) -> bool:
        """OpenShift gives every pod an fsGroup, and refuses any other."""
        return bool(self._api.read("/apis/security.openshift.io"))

    def _let_ray_write(self, pod: Object) -> None:
        """A new disk belongs to root. Once it has the group, a pod only needs to be in that."""
        if not _lacks_a_group(pod) or self._assigns_groups:
            return
        given = pod.get("securityContext", {})
        if _has_data(pod):
            pod["securityContext"] = {**given, "supplementalGroups": [*given.get("supplementalGroups", ()), _GROUP]}
            if not _forbids_root(pod):
                pod["initContainers"] = [_opener(pod["containers"][0]["image"]), *pod.get("initContainers", ())]
        else:
            pod["securityContext"] = {"fsGroupChangePolicy": "OnRootMismatch", **given, "fsGroup": _GROUP}

    def advice(self) -> list[str]:
        """For a cluster that does not start."""
        if not (claim := self.own()) or claim["status"]["phase"] != "Pending":
            return []
        return [
            f"{title(claim)}, for the jobs' folders, has no volume yet. If the StorageClass "
            f"{claim['spec'].get('storageClassName')} cannot make one, do without it: {WITHOUT}"
        ]

    def to_delete(self, was_fetched: bool) -> Object | None:
        """For `down`. `was_fetched` says that the guard has been through the claim's files."""
        claim, namespace = self.own(), self._session.namespace
        if (claim or was_fetched) and not all(self._api.may(verb, KIND, namespace) for verb in ("get", "delete")):
            self._session.lines.append(f"{KIND} {namespace}/{self.name} stays, since you may not delete it.")
            return None
        if claim:
            Caller(self._session).require_own(claim)
        return claim


class WrittenClaim(JobsClaim):
    """For GitOps. With no server to ask, the cluster is taken to have a default StorageClass."""

    _assigns_groups = False

    @cached_property
    def name(self) -> str:
        return f"{self._session.cluster.name}-jobs"

    @cached_property
    def _obstacle(self) -> str:
        self.due = [self._plain(size, self._session.cluster.given_namespace) for size in self._sizes()[:1]]
        return "" if self.due else _NO_QUOTA

    def _renew(self) -> None:
        if self._obstacle:
            self.due = [self._plain(SIZES[0], self._session.cluster.given_namespace)]
