"""Runs, follows, lists, stops and clears jobs as ray_job does, through a port-forward to the head."""

from __future__ import annotations

import shutil
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from ..module_utils._kubernetes.api import Object
from ..module_utils._ray import jobs
from ..module_utils._system.system import HostError
from ..plugin_utils._targets.kubernetes.folders import PodFolders
from ..plugin_utils._targets.kubernetes.head import PodDashboard
from ..plugin_utils._targets.kubernetes.owners import Caller
from ..plugin_utils._targets.kubernetes.session import KubeAction, Session
from .ray_job import ActionModule as OnAHost


class ActionModule(KubeAction, OnAHost):
    def act(self, session: Session, args: Mapping[str, Any]) -> Mapping[str, Any]:
        if session.settings["job_action"] in ("stop", "clear"):
            Caller(session).require_own(next(filter(None, session.require())))
        given = {key: session.settings[key] for key in ("entrypoint", "runtime_env")}
        return OnAHost.work(self, {**given, "settings": session.settings, "stream": args.get("stream")})

    @cached_property
    def _head(self) -> tuple[Object, Object]:
        return self.session.head()

    @cached_property
    def _dashboard(self) -> PodDashboard:
        return PodDashboard(self.session, *self._head)

    def _running(self) -> list[str]:
        try:
            return jobs.running(self._dashboard)
        except HostError:
            # A full disk may be why Ray does not answer. The head's processes show which folders are in use.
            return []

    def send(self, path: str) -> str:
        return str(shutil.copy(path, self.session.api.private))

    def ask(self, module: str, **args: Any) -> dict[str, Any]:  # type: ignore[override]
        step, changes = args["step"], self.session.changes
        if step == "submit":
            return jobs.submit(self._dashboard, PodFolders(self.session, *self._head), args["request"], args["archive"])
        if step == "clear":
            return PodFolders(self.session, *self._head).clear(args["job_id"], self._running(), changes.check)._asdict()
        if step == "follow":
            return jobs.follow(self._dashboard, args["job_id"], args["position"])
        if step == "stop":
            return {**jobs.stop(self._dashboard, args["job_id"], changes), "changed": bool(changes.diff)}
        return {"jobs": jobs.listing(self._dashboard)}
