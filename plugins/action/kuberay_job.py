"""Runs, follows, lists and stops jobs as ray_job does, through a port-forward to the head."""

from __future__ import annotations

import shutil
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from ..module_utils._host import jobs
from ..plugin_utils._kuberay.head import PodDashboard
from ..plugin_utils._kuberay.owners import Caller
from ..plugin_utils._kuberay.session import KubeAction, Session
from .ray_job import ActionModule as OnAHost


class ActionModule(KubeAction, OnAHost):
    def act(self, session: Session, args: Mapping[str, Any]) -> Mapping[str, Any]:
        if session.settings["job_action"] == "stop":
            Caller(session).require_own(next(filter(None, session.require())))
        given = {key: session.settings[key] for key in ("entrypoint", "runtime_env")}
        return OnAHost.work(self, {**given, "settings": session.settings, "stream": args.get("stream")})

    @cached_property
    def _dashboard(self) -> PodDashboard:
        return PodDashboard(self.session, *self.session.head())

    def send(self, path: str) -> str:
        return str(shutil.copy(path, self.session.api.private))

    def ask(self, module: str, **args: Any) -> dict[str, Any]:
        step, changes = args["step"], self.session.changes
        if step == "submit":
            return jobs.submit(self._dashboard, args["request"], args["archive"])
        if step == "follow":
            return jobs.follow(self._dashboard, args["job_id"], args["position"])
        if step == "stop":
            return {**jobs.stop(self._dashboard, args["job_id"], changes), "changed": bool(changes.diff)}
        return {"jobs": jobs.listing(self._dashboard)}
