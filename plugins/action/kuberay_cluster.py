"""Applies or removes a Ray cluster on Kubernetes, or writes its manifests."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from ..module_utils._core import values
from ..module_utils._core.settings import SettingsWithSecrets
from ..module_utils._core.values import refuse
from ..plugin_utils._commands import job_request
from ..plugin_utils._targets.kubernetes import showing, variables
from ..plugin_utils._targets.kubernetes.down import Down
from ..plugin_utils._targets.kubernetes.session import KubeAction, Session
from ..plugin_utils._targets.kubernetes.up import Up


class ActionModule(KubeAction):
    fresh = True

    def act(self, session: Session, args: Mapping[str, Any]) -> Mapping[str, Any]:
        present = values.choice("state", args.get("state", "present"), ("present", "absent")) == "present"
        if present:
            variables.refuse_unsupported(session.groups)
        if present and session.settings["entrypoint"]:
            self._prepare_job(session.settings)
        if session.settings["manifests_dir"]:
            showing.write(session, present)
        elif present:
            return Up(session, self.say).run()
        else:
            Down(session).run()
        return {}

    def _prepare_job(self, settings: SettingsWithSecrets) -> None:
        folder = settings["working_dir"] or settings["runtime_env"].get("working_dir")
        if folder and "://" not in str(folder):
            fix = "A RayJob cannot reach this machine: give a URL, or unset ray_entrypoint and use `submit`"
            raise refuse("ray_working_dir", folder, fix)
        request, _ = job_request.build({**settings, "settings": settings}, self.vars, os.devnull)
        settings["runtime_env"] = request["runtime_env"]
