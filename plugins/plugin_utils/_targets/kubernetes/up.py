"""Brings a cluster up. It reads and checks everything first, and writes only what differs."""

from __future__ import annotations

import contextlib
import secrets
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ....module_utils._core.values import InputError, refuse
from ....module_utils._kubernetes import ending, formats, manifests, marks, objects, readiness, restarts, rules
from ....module_utils._kubernetes.api import ApiError, Forbidden, Object, plural, title
from ....module_utils._kubernetes.summary import ENDS, describe_state
from ....module_utils._ray.guard import Disruption
from ..._ansible import own_turn
from . import guard, manifest_text, program, waiting
from .head import claim_of
from .jobs_claim import JobsClaim
from .operator import Operator
from .owners import Caller
from .polling import until
from .session import Session
from .turn import Overtaken

# Part of the version that a platform's API server reports.
_PLATFORMS = {"-gke.": "gke", "-eks-": "eks"}
# After so long a time, the head is asked again before the write.
_GUARD_SECONDS = 30
_UNCHECKED = "Its token is not checked, since nothing was waited for. `doctor` checks it once the head runs."
_UNFETCHED = "Files that it writes on the head end with it. To fetch them, wait for it with `up` without ray_detach."
_KEPT = "When it ends the workers go. The head stays with its files, until `up` without ray_detach or `down` has them."
_IN_THE_CLAIM = "Its files stay in a volume claim, until `up` without ray_detach or `down` has them."
Pair = tuple[Object, "Object | None"]


class Up:
    """With `for_run`, the entrypoint is the supervisor of a `run`, and only its start is waited for."""

    def __init__(self, session: Session, say: Callable[[str], None], for_run: bool = False) -> None:
        self._session, self._say, self._changes = session, say, session.changes
        self._limit = session.settings["join_timeout"]
        # What is wrong with the file is said before what is wrong with the kubeconfig.
        manifests.ray(session.desired(None))
        self._api = session.api
        self._turn = session.api_turn("up")
        session.nodes.look()
        restarts_head = session.cluster.head.pod.get("restartPolicy", "Never") != "Never"
        if session.settings["entrypoint"] and restarts_head and not for_run:
            session.lines.append("head.pod.restartPolicy is not used: a RayJob would run again at each restart.")
        if session.settings["entrypoint"] and session.settings["min_workers"] is not None:
            session.lines.append(
                "ray_min_workers is not used: KubeRay starts a RayJob only when all its workers are ready."
            )
        self._operator, self._caller, self._restart = Operator(session), Caller(session), restarts.Restart()
        self._desired, self._claim = session.desired(session.namespace), JobsClaim(session)
        # The plan: what the cluster shares with others, the writes that are due, and the Ray object that is there.
        self._team = manifests.team(self._desired)
        self._before: list[Pair] = []
        self._due: list[Pair] = []
        self._there: Object | None = None
        self._desired.for_run, self._desired.keeps_head = for_run, for_run or self._desired.needs_results

    def _live(self, manifest: Object) -> Object | None:
        """What is being deleted is waited for, and so counts as absent."""
        meta = manifest["metadata"]

        def get() -> Object | None:
            return self._api.get(manifest["kind"], meta["name"], meta.get("namespace"))

        live = get()
        if not (live and marks.is_terminating(live)):
            return live
        if self._changes.check:
            return None
        until(lambda: not marks.is_terminating(get() or manifest), self._limit, f"the end of {title(live)}")
        return get()

    def _pair(self, manifest: Object, live: Object | None) -> list[Pair]:
        """The write that is due, if any."""
        if live and not marks.is_ours(live, marks.label(manifest, marks.CLUSTER)):
            raise InputError(f"{title(live)} exists, and rayfleet did not make it. Choose another name, or delete it.")
        wanted = objects.carried_over(objects.stamped(manifest), live)
        return [] if objects.is_current(wanted, live) else [(wanted, live)]

    def _shared(self, manifest: Object) -> list[Pair]:
        """Somebody else's namespace is used as it is, and so is one that we may not look at."""
        try:
            live = self._live(manifest)
        except Forbidden:
            if manifest["kind"] == "Namespace":
                return []
            raise
        return [] if live and manifest["kind"] == "Namespace" else self._pair(manifest, live)

    def _secrets(self) -> list[Pair]:
        found = {each["metadata"]["name"]: (each, self._live(each)) for each in manifests.secrets(self._desired)}
        self._desired.revisions = {
            name: (objects.is_current(wanted, live) and marks.annotation(live or {}, marks.REVISION))
            or secrets.token_hex(8)
            for name, (wanted, live) in found.items()
        }
        return [
            due
            for each in manifests.secrets(self._desired)
            for due in self._pair(each, found[each["metadata"]["name"]][1])
        ]

    def _ray(self) -> tuple[list[Pair], Object | None]:
        """The write that is due, if any, and the object that is there."""
        desired = self._desired
        other = "RayCluster" if desired.kind == "RayJob" else "RayJob"
        if existing := self._api.get(other, desired.cluster.name, desired.namespace):
            if desired.kind == "RayJob":
                why = "ray_entrypoint asks for a RayJob. To run a job on it, use `submit`"
            else:
                why = "with no ray_entrypoint the file describes a RayCluster. Set that again"
            raise InputError(f"{title(existing)} exists, and {why}; to replace it, run `down` first.")
        live = self._live({"kind": desired.kind, "metadata": desired.metadata(desired.cluster.name)})
        if live and marks.is_ours(live, desired.cluster.name):
            self._caller.require_own(live)
            desired.version = live["spec"].get("rayClusterSpec", live["spec"]).get("rayVersion")
            desired.running = formats.running(live)
        # A RayJob of an earlier release ends as it was made to. A change would run it again.
        manifest = manifests.ray(
            replace(desired, keeps_head=False) if live and not ending.keeps_head(live) else desired
        )
        due = self._pair(self._claim.attach(manifest, live), live)
        if live and desired.kind == "RayJob":
            if due or live.get("status", {}).get("jobDeploymentStatus") in (ENDS if desired.for_run else ("Failed",)):
                # It gets new pods in any case.
                desired.running = {}
                due = [(objects.stamped(self._claim.attach(manifests.ray(desired), None)), live)]
        elif live and self._caller.renames(live):
            due = [(objects.carried_over(objects.stamped(manifest), live), live)]
        return [(self._caller.marked(*pair), live) for pair in due], live

    def _plan(self) -> None:
        self._before = [*(due for each in self._team for due in self._shared(each)), *self._secrets()]
        self._due, self._there = self._ray()
        ray = self._due[0][0] if self._due else self._there
        is_unattended = self._due and self._desired.needs_results and self._session.settings["detach"]
        if is_unattended and ray and not claim_of(rules.head(ray)):
            ending.refuse_loss(ray)
        for each in program.for_head(self._desired, ray) if ray else ():
            self._before += self._pair(each, self._live(each))
        # A quota refuses claims until Kubernetes has counted what is in use, so the claim comes before a new one.
        self._before[:0] = [(claim, None) for claim in self._claim.due]

    def _take_turn(self) -> None:
        """Before the first write, so that a run that changes nothing writes nothing. The plan is then made again."""
        if self._changes.check or not self._turn.take():
            return
        planned_for = _revision(self._there)
        self._plan()
        if self._due and _revision(self._there) != planned_for:
            raise Overtaken(
                f"Since this run began, a `down` or an `up` with other settings has changed the cluster "
                f"{self._session.cluster.name}. Run again if you still want these settings."
            )

    def _refuse_to_end_work(self, due: list[Pair], live: Object) -> None:
        """Pods may be out of date with no write due, as after a run that was interrupted."""
        session = self._session
        if live["kind"] == "RayJob":
            if due:
                guard.protect(session, Disruption("This run starts the RayJob anew", erases=True), *session.find())
            return
        restart = restarts.of(due[0][0] if due else live, live, session.pods(live), session.nodes.replaced())
        if restart.what:
            addresses = [pod["status"].get("podIP", "") for pod in restart.pods]
            nodes = None if restart.head or restart.removes_a_pool else addresses
            disruption = Disruption(f"This change {restart.what}", nodes, erases=bool(restart.head))
            guard.protect(session, disruption, None, live)
        self._restart = restart

    def _refuse_wrong_platform(self) -> None:
        cluster = self._session.cluster
        spot = [name for name in cluster.pools if cluster.is_spot(name)]
        if spot and not (cluster.known_platform or cluster.spot_nodes):
            version = (self._api.read("/version") or {}).get("gitVersion", "")
            for mark, platform in _PLATFORMS.items():
                if mark in version:
                    raise refuse(f"pools.{spot[0]}.spot", True, f"Say whose Spot nodes, as with platform: {platform}")
            self._session.lines.append("platform is unset, so Spot nodes are taken to be marked as on AKS.")

    def _refuse_missing_rights(self, due: list[Pair], more: list[tuple[str, str, str | None]]) -> None:
        needed = [
            (verb, manifest["kind"], manifest["metadata"].get("namespace"))
            for manifest, live in due
            for verb in (("patch",) if live and not _is_replaced(manifest, live) else ("create", "patch"))
        ]
        missing = [
            f"{verb} {plural(kind)}" + (f" in {namespace}" if namespace else "")
            for verb, kind, namespace in dict.fromkeys([*needed, *more])
            if not self._api.may(verb, kind, namespace)
        ]
        # The token is checked through a port-forward, and a RayJob's results are fetched through exec.
        settings, namespace = self._desired.shared, self._desired.namespace
        streams = {
            "portforward": settings["auth_mode"] == "token",
            "exec": settings["entrypoint"] and not settings["detach"],
        }
        missing += [
            f"get pods/{name} in {namespace}"
            for name, is_used in streams.items()
            if is_used and not self._api.may("get", "Pod", namespace, name)
        ]
        if missing:
            raise InputError(f"Rights are missing: {', '.join(missing)}. Ask the cluster's administrator for them.")

    def _try(self, due: list[Pair], served: bool, unmade: set[str]) -> None:
        """A dry run. What belongs in a namespace that is yet to be made is tried in `default`."""
        for manifest, live in due:
            if served or not manifest["kind"].startswith("Ray"):
                metadata = {key: value for key, value in manifest["metadata"].items() if key != "resourceVersion"}
                moved = metadata.get("namespace") in unmade
                if moved or (live and _is_replaced(manifest, live)):
                    metadata.update(name=f"{metadata['name']}-trial", **({"namespace": "default"} if moved else {}))
                try:
                    self._api.apply({**manifest, "metadata": metadata}, dry_run=True)
                except ApiError as error:
                    # The stand-by name or place may be refused where the real one is not.
                    if error.status != 403 or metadata["name"] == manifest["metadata"]["name"]:
                        message = str(error).replace(title({**manifest, "metadata": metadata}), title(manifest))
                        raise InputError(message) from None

    def _write(self, manifest: Object, live: Object | None) -> None:
        self._changes.diff.append(manifest_text.diff(self._session, manifest, live))
        if self._changes.check:
            return
        if live and _is_replaced(manifest, live):
            self._api.delete(live)
            self._live(manifest)
        for tries_left in range(9, -1, -1):
            try:
                applied = self._api.apply(manifest)
                self._there = applied if manifest["kind"] == self._desired.kind else self._there
                return
            except ApiError as error:
                if error.status != 409 or not tries_left:
                    raise
            # The autoscaler or the operator has written in between.
            manifest = objects.carried_over(manifest, self._live(manifest))

    def _prune(self) -> None:
        used = self._desired.revisions
        with contextlib.suppress(Forbidden):
            for secret in self._session.own_secrets():
                if marks.annotation(secret, marks.REVISION) and secret["metadata"]["name"] not in used:
                    self._session.delete(secret)

    def _apply(self) -> set[tuple[str, int]] | None:
        """Return the operator's earlier rejections, or None if the Ray object is left as it is."""
        session, operator = self._session, self._operator
        installing = operator.is_due()
        if installing and operator.namespace not in ("default", session.namespace):
            self._team.append(manifests.namespace(operator.namespace))
        self._plan()
        definitions = operator.fetch() if installing else []
        writes = self._before or self._due or installing
        if writes:
            self._refuse_wrong_platform()
            self._refuse_missing_rights([*self._before, *self._due], operator.rights() if installing else [])
        if self._there:
            self._refuse_to_end_work(self._due, self._there)
        asked, was_due = time.monotonic(), bool(self._due)
        namespaces = [pair for pair in self._before if pair[0]["kind"] == "Namespace"]
        unmade = {manifest["metadata"]["name"] for manifest, _ in namespaces}
        self._try(self._before, True, unmade)
        made = operator.define(definitions) if installing else []
        try:
            if made:
                until(operator.is_served, 120, "KubeRay's CRDs")
            self._try(self._due, not installing or operator.is_served(), unmade)
        except InputError:
            for definition in made:
                self._api.delete(definition)
            raise
        # The turn is kept in the cluster's namespace, so that comes first.
        for pair in namespaces:
            self._write(*pair)
        session.nodes.create(self._api)
        if writes:
            self._take_turn()
        if session.nodes.defaults() != self._desired.defaults:
            self._desired.defaults = session.nodes.defaults()
            self._plan()
        if self._there and (time.monotonic() - asked > _GUARD_SECONDS or (self._due and not was_due)):
            self._refuse_to_end_work(self._due, self._there)
        for pair in (pair for pair in self._before if pair not in namespaces):
            self._write(*pair)
        if installing:
            operator.install()
        rejected = {key for _, live in self._due if live for key in readiness.rejections(session.events(), live)}
        for pair in self._due:
            self._write(*pair)
        return rejected if self._due else None

    def run(self) -> dict[str, Any]:
        # Node pools, outdated pods and unused Secrets may have to change when no manifest does.
        self._changes.before = self._take_turn
        try:
            return self._run()
        finally:
            self._changes.before = None
            self._turn.end()

    def _run(self) -> dict[str, Any]:
        session, desired = self._session, self._desired
        rejected = self._apply()
        result = {"kind": desired.kind, "name": desired.cluster.name, "namespace": desired.namespace, "ready": False}
        named = f"{desired.kind} {desired.namespace}/{desired.cluster.name} (context {self._api.context})"
        wait = waiting.Wait(session, self._say, rejected, self._restart)
        if self._operator.is_ours and not self._changes.check:
            wait.for_operator(self._operator)
        if desired.kind == "RayJob":
            # A job may be queued or run for days, and `down` must be able to end it.
            own_turn.end()
            self._turn.end()
        if self._changes.check:
            if self._restart.what:
                self._changes.note(f"this change {self._restart.what}")
        elif desired.for_run:
            wait.for_job_start()
        elif desired.kind == "RayJob" and session.settings["detach"]:
            session.lines.append(f"{named} is applied. `status` tells how it goes.")
            if (job := session.find()[0]) and not session.cluster.job.keep_cluster:
                otherwise = _IN_THE_CLAIM if marks.annotation(rules.head(job), marks.CLAIM) else _UNFETCHED
                session.lines.append(_KEPT if ending.keeps_head(job) else otherwise)
            session.lines += [_UNCHECKED] * (session.settings["auth_mode"] == "token")
        elif desired.kind == "RayJob":
            wait.for_job()
            result["ready"] = True
        else:
            cluster, pods = wait.for_cluster()
            result["ready"] = not readiness.is_suspended(cluster)
            if result["ready"]:
                wait.for_token(cluster, pods)
            self._report(named, cluster, pods)
        self._prune()
        session.nodes.shrink(self._api)
        return result

    def _report(self, named: str, cluster: Object, pods: list[Object]) -> None:
        session = self._session
        nodes = sorted((readiness.node(pod) for pod in pods if not marks.is_terminating(pod)), key=lambda n: n["role"])
        session.cache.write_status(nodes)
        with contextlib.suppress(Forbidden):
            session.write_env(cluster)
        workers = cluster.get("status", {}).get("readyWorkerReplicas", 0)
        ready = [
            f"{named} is ready, with {workers} worker{'s' * (workers != 1)}.",
            "Playbooks: `connect` brings the dashboard to this machine, and `submit` runs a job.",
        ]
        session.lines += [describe_state(None, cluster)] if readiness.is_suspended(cluster) else ready


def _revision(live: Object | None) -> tuple[str, str | None] | None:
    """This changes when a run applies or deletes the object, and not when the operator or the autoscaler writes."""
    return (live["metadata"]["uid"], marks.annotation(live, marks.APPLIED)) if live else None


def _is_replaced(manifest: Object, live: Object) -> bool:
    """The operator reads a RayJob once, and a priority cannot change."""
    return manifest["kind"] == "RayJob" or manifest.get("value") != live.get("value")
