"""The PersistentVolumeClaim that keeps the jobs' folders when the head's pod is lost, if the cluster gives one."""

from __future__ import annotations

import contextlib
from functools import cached_property

from ....module_utils._core.values import InputError
from ....module_utils._kubernetes import marks, objects
from ....module_utils._kubernetes.additions import JOBS_VOLUME
from ....module_utils._kubernetes.api import ApiError, Forbidden, Object, title
from ....module_utils._kubernetes.kinds import amount
from .owners import Caller
from .session import Session

KIND = "PersistentVolumeClaim"
SIZE = "50Gi"
# The group of the user in Ray's images. Any other user gets it as one more group.
_GROUP = 100
# `fsGroup` changes the owner of the files in every volume of a pod. In these, none of the user's files outlast the pod.
_UNHARMED = {"emptyDir", "secret", "configMap", "projected", "downwardAPI", "ephemeral", "hostPath", "nfs", "image"}
_WITHOUT = f"head.pod.volumes: [{{name: {JOBS_VOLUME}, emptyDir: {{}}}}]"


def _head(ray: Object) -> Object:
    template: Object = ray["spec"].get("rayClusterSpec", ray["spec"]).get("headGroupSpec", {}).get("template", {})
    return template


def _lacks_a_group(pod: Object) -> bool:
    return "fsGroup" not in pod.get("securityContext", {})


def _has_data(pod: Object) -> bool:
    """Whether `fsGroup` would change files of the user's."""
    sources = (item for volume in pod["volumes"] for item in volume.items() if isinstance(item[1], dict))
    return any(kind not in _UNHARMED and not source.get("readOnly") for kind, source in sources)


class JobsClaim:
    def __init__(self, session: Session) -> None:
        self._session, self._api, self.name = session, session.api, f"{session.cluster.name}-jobs"
        # What `up` has to create before the head.
        self.due: list[Object] = []

    def _get(self) -> Object | None:
        with contextlib.suppress(Forbidden):
            return self._api.get(KIND, self.name, self._session.namespace)
        return None

    def _given(self) -> list[Object]:
        """The head's volumes in the cluster file."""
        cluster = self._session.cluster
        in_spec = _head({"spec": cluster.spec}).get("spec", {})
        return [*(cluster.head.pod.get("volumes") or ()), *(in_spec.get("volumes") or ())]

    def own(self) -> Object | None:
        """The claim, if we made it and the cluster file has not taken it over."""
        named = [(each.get("persistentVolumeClaim") or {}).get("claimName") for each in self._given()]
        live = None if self.name in named else self._get()
        is_own = live and marks.is_ours(live, self._session.cluster.name) and not marks.is_terminating(live)
        return live if is_own else None

    def _manifest(self) -> Object:
        metadata = self._session.desired(self._session.namespace).metadata(self.name)
        spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": SIZE}}}
        made = objects.stamped({"apiVersion": "v1", "kind": KIND, "metadata": metadata, "spec": spec})
        return Caller(self._session).marked(made, None)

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
        team = self._session.cluster.team
        for key, needed in (("requests.storage", SIZE), ("persistentvolumeclaims", 1)):
            if team and key in team.quota and (amount(team.quota[key]) or 0) < (amount(needed) or 0):
                return f"team.quota.{key} is less than {needed}"
        manifest = self._manifest()
        try:
            tried = self._try(manifest)
        except ApiError as error:
            if error.status not in (400, 403, 422):
                raise
            return str(error).rstrip(".")
        # The server fills in the default class, so no right to list the classes is needed.
        if not tried["spec"].get("storageClassName"):
            return "the cluster has no default StorageClass"
        self.due = [manifest]
        return ""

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
        head, before = _head(ray), _head(live) if live else {}
        pod = head["spec"]
        volume = next((each for each in pod.get("volumes", ()) if each["name"] == JOBS_VOLUME), None)
        # No later pod could read what a RayJob of `up` leaves, since KubeRay must not replace its head.
        is_plain_job = ray["kind"] == "RayJob" and not marks.annotation(ray, marks.RUN)
        if not volume or is_plain_job or any(each.get("name") == JOBS_VOLUME for each in self._given()):
            return ray
        if marks.annotation(before, marks.CLAIM):
            self._renew()
        elif marks.annotation(before, marks.TEMPLATE) == marks.annotation(head, marks.TEMPLATE):
            return ray
        elif why := self._why_not(pod):
            line = f"The jobs' folders end with the head's pod, since {why}. head.pod.volumes can give them a volume."
            self._session.lines += [line] * (line not in self._session.lines)
            return ray
        self._let_ray_write(pod)
        pod["volumes"][pod["volumes"].index(volume)] = {
            "name": JOBS_VOLUME,
            "persistentVolumeClaim": {"claimName": self.name},
        }
        head["metadata"]["annotations"][marks.CLAIM] = self.name
        return ray

    def _renew(self) -> None:
        """A head whose claim somebody has deleted would never start."""
        with contextlib.suppress(Forbidden):
            if not self._api.get(KIND, self.name, self._session.namespace):
                self.due = [self._manifest()]

    def _why_not(self, pod: Object) -> str:
        if _lacks_a_group(pod) and _has_data(pod) and not self._assigns_groups:
            return "a claim needs head.pod.securityContext.fsGroup, which would also apply to the head's other volumes"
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
        else:
            pod["securityContext"] = {"fsGroupChangePolicy": "OnRootMismatch", **given, "fsGroup": _GROUP}

    def advice(self) -> list[str]:
        """For a cluster that does not start."""
        if not (claim := self.own()) or claim["status"]["phase"] != "Pending":
            return []
        return [
            f"{title(claim)}, for the jobs' folders, has no volume yet. If the StorageClass "
            f"{claim['spec'].get('storageClassName')} cannot make one, do without it: {_WITHOUT}"
        ]

    def to_delete(self, was_fetched: bool) -> Object | None:
        """For `down`. `was_fetched` says that the guard has been through the claim's files."""
        claim, namespace = self.own(), self._session.namespace
        if (claim or was_fetched) and not all(self._api.may(verb, KIND, namespace) for verb in ("get", "delete")):
            self._session.lines.append(f"{KIND} {namespace}/{self.name} stays, since you may not delete it.")
            return None
        if claim:
            Caller(self._session).require_own(claim)
        if claim and not (was_fetched or claim["status"]["phase"] == "Pending"):
            problem = f"{title(claim)} may hold results of jobs, and no head runs that has it."
            if not self._session.settings["force"]:
                is_replaced = any(each.get("name") == JOBS_VOLUME for each in self._given())
                how = f"remove the volume {JOBS_VOLUME} from the file and" if is_replaced else "resume the cluster or"
                raise InputError(
                    f"This run removes the cluster. {problem}\nThe cluster is as it was. To fetch them, {how} run "
                    "`up`, and then `down`. To delete them, rerun with -e ray_force=true."
                )
            self._session.lines.append(f"ray_force is true, so the run goes on although {problem}")
        return claim
