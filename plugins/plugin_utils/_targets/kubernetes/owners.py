"""Whose a cluster is, so that two people who choose the same name do not change each other's by accident."""

from __future__ import annotations

from functools import cached_property

from ....module_utils._cloud import ownership
from ....module_utils._core.values import InputError
from ....module_utils._kubernetes import marks
from ....module_utils._kubernetes.api import Object, title
from .session import Session


class Caller:
    """A cluster's annotation has `ray_owner`, or else the mark of whoever made it. One with none is open to all."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._named = session.settings["owner"] and f"owner {session.settings['owner']}"

    @cached_property
    def _mark(self) -> str:
        return f"login {ownership.mark_of(self._session.api.user())}"

    def require_own(self, item: Object) -> None:
        stored = marks.annotation(item, marks.OWNER)
        if not stored or self._session.settings["take_over"] or stored == self._named or stored == self._mark:
            return
        kind, _, who = stored.partition(" ")
        if kind == "owner":
            who += ", as ray_owner says"
        else:
            who = who.partition(" ")[0]
            who += ", with another login to Kubernetes" * self._mark.startswith(f"login {who} ")
        raise InputError(
            f"{title(item)} is not yours: it belongs to {who}. Give your cluster another name or namespace. To work on"
            " that one on purpose, add -e ray_take_over=true."
        )

    def renames(self, live: Object) -> bool:
        return bool(self._named) and self._named != marks.annotation(live, marks.OWNER)

    def marked(self, manifest: Object, live: Object | None) -> Object:
        """The mark is no part of the manifest's fingerprint, so that it never starts a job anew."""
        owner = self._named or (live and marks.annotation(live, marks.OWNER)) or self._mark
        annotations = {**manifest["metadata"]["annotations"], marks.OWNER: owner}
        return {**manifest, "metadata": {**manifest["metadata"], "annotations": annotations}}
