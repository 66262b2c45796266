"""Removes a cluster, and then what we made for it that nothing else uses."""

from __future__ import annotations

import contextlib

from ....module_utils._core.values import InputError
from ....module_utils._kubernetes import additions, manifests, marks
from ....module_utils._kubernetes.api import RAY_KINDS, ApiError, Forbidden, Object, title
from ....module_utils._ray.guard import REMOVAL, Disruption
from . import claim_reader, guard
from .jobs_claim import JobsClaim, is_needed_to_end
from .operator import Operator
from .owners import Caller
from .polling import until
from .session import Session

_FORCED_SECONDS = 120
# What Kubernetes or an operator leaves in any namespace.
_AUTOMATIC = ("Event", "Lease", "Endpoints", "ServiceAccount default", "ConfigMap kube-root-ca.crt")


class Down:
    """With `is_unused`, no job has run in the claim."""

    def __init__(self, session: Session, keeps_claim: bool = False, is_unused: bool = False) -> None:
        self._session, self._api, self._keeps_claim, self._is_unused = session, session.api, keeps_claim, is_unused
        # In check mode they are still there.
        self._gone: set[str] = set()
        self._removed: list[str] = []
        self._turn = session.api_turn("down")

    def _delete(self, item: Object) -> None:
        self._gone.add(item["metadata"]["uid"])
        self._removed.append(f"the {title(item)}")
        if not marks.is_terminating(item):
            self._session.delete(item)

    def _found(self) -> dict[str, Object]:
        """By uid."""
        name, namespace = self._session.cluster.name, self._session.namespace
        found = (self._api.get(kind, name, namespace) for kind in ("RayJob", "RayCluster"))
        return {each["metadata"]["uid"]: each for each in found if each}

    def _await_end(self, claim: Object | None) -> None:
        session = self._session
        name, namespace = session.cluster.name, session.namespace

        def left() -> list[Object]:
            return [
                item
                for kind in ("RayJob", "RayCluster", "Pod")
                for item in self._api.list(kind, namespace, f"{marks.CLUSTER}={name}", names_only=True)
                if marks.is_terminating(item) or "ownerReferences" in item["metadata"]
            ] + list(filter(None, [claim and self._api.get(claim["kind"], claim["metadata"]["name"], namespace)]))

        if session.changes.check:
            return
        what = f"the pods of {name} to end, and for KubeRay's operator to let go of it"
        limit, force = session.settings["join_timeout"], session.settings["force"]
        try:
            until(lambda: not left(), min(limit, _FORCED_SECONDS) if force else limit, what)
        except InputError:
            # A pod on a node that does not answer never ends, and must not keep the bill running.
            if force:
                session.nodes.destroy(self._api)
            raise

    def _cluster(self) -> bool:
        """False if the name is somebody else's."""
        session = self._session
        name, namespace = session.cluster.name, session.namespace
        found = self._found()
        for item in found.values():
            if not marks.is_ours(item, name):
                session.lines.append(f"{title(item)} stays: rayfleet did not make it.")
                return False
            Caller(session).require_own(item)
        job, inner = session.find()
        removal = Disruption(REMOVAL, erases=True, billed=session.nodes.billed())
        fetched = guard.protect(session, removal, job, None if inner and marks.is_terminating(inner) else inner)
        claim = None if self._keeps_claim else JobsClaim(session).to_delete(fetched)
        if claim and not (fetched or self._is_unused or claim["status"]["phase"] == "Pending"):
            guard.protect_claim(session, removal, claim)
        if not session.changes.check and self._turn.take() and self._found().keys() != found.keys():
            # Another run has made or removed it since it was checked.
            return self._cluster()
        if inner:
            self._gone.add(inner["metadata"]["uid"])
        if not found:
            session.lines.append(
                f"There was nothing of the cluster {name} to stop in {namespace} (context {self._api.context})."
            )
        for item in found.values():
            self._delete(item)
        if claim and is_needed_to_end(inner):
            self._await_end(None)
        if claim:
            # Kubernetes keeps the claim until the head's pod has ended.
            self._delete(claim)
            claim_reader.remove_leftovers(session)
        self._await_end(claim)
        with contextlib.suppress(Forbidden):
            for secret in session.own_secrets():
                self._delete(secret)
        with contextlib.suppress(Forbidden):
            program = self._api.get("ConfigMap", additions.program_name(name), namespace)
            if program and marks.is_ours(program, name):
                self._delete(program)
        return True

    def _ours(self, kind: str, name: str, namespace: str | None = None) -> Object | None:
        item = self._api.get(kind, name, namespace)
        return item if item and marks.is_ours(item) and not marks.is_terminating(item) else None

    def _stays(self, item: Object, users: list[Object]) -> bool:
        users = [each for each in users if each["metadata"]["uid"] not in self._gone and not marks.is_terminating(each)]
        users.sort(key=lambda each: each["kind"] not in RAY_KINDS)
        if users:
            self._session.lines.append(f"{title(item)} stays, for {', '.join(map(title, users[:5]))}.")
        return bool(users)

    def _holds(self, name: str, release: bool = False) -> list[Object]:
        """What is in a namespace, besides what is there automatically and what goes with its owner."""
        return [
            each
            for each in self._api.contents(name)
            if not {each["kind"], f"{each['kind']} {each['metadata']['name']}"} & set(_AUTOMATIC)
            and "ownerReferences" not in each["metadata"]
            and marks.label(each, marks.TURN) != self._session.cluster.name
            and not (release and self._session.changes.check and Operator.made(each))
        ]

    def _shared(self, namespace: str, wanted: list[Object], release: bool) -> None:
        """Deleting a namespace deletes all that is in it. A quota guards whoever else has anything there."""
        items = [
            item
            for each in wanted
            if (item := self._ours(each["kind"], each["metadata"]["name"], each["metadata"].get("namespace")))
        ]
        own = {item["metadata"]["uid"] for item in items}
        others = [each for each in self._holds(namespace, release) if each["metadata"]["uid"] not in own] if own else []
        for item in reversed(items):
            users = others
            if item["kind"] == "PriorityClass" and not self._session.changes.check:
                name = item["metadata"]["name"]
                users = others + [pod for pod in self._api.list("Pod") if pod["spec"].get("priorityClassName") == name]
            if not self._stays(item, users):
                self._delete(item)

    def run(self) -> None:
        try:
            self._run()
        finally:
            self._turn.end()
            if self._removed:
                verb = "Would remove" if self._session.changes.check else "Removed"
                self._session.lines.append(f"{verb} {', '.join(self._removed)}.")

    def _run(self) -> None:
        session, operator = self._session, Operator(self._session)
        if not self._cluster():
            return
        session.nodes.destroy(self._api)
        removed = operator.remove(self._gone)
        self._removed += operator.removed
        wanted = {operator.namespace: [manifests.namespace(operator.namespace)]} if removed else {}
        wanted[session.namespace] = manifests.team(session.desired(session.namespace))
        for namespace, shared in wanted.items():
            try:
                self._shared(namespace, shared, removed)
            except ApiError as error:
                if len(shared) > 1 or not isinstance(error, Forbidden):
                    session.lines.append(f"The namespace {namespace} and its team's objects stay. {error}")
        if not session.changes.check:
            self._turn.clear()
        session.nodes.forget()
        session.cache.forget()
        session.changes.diff += session.cache.changes.diff
