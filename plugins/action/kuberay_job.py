"""Runs `submit` on the Kubernetes cluster that the task describes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..plugin_utils._ansible.remote_action import RemoteAction
from ..plugin_utils._commands import submit
from ..plugin_utils._targets.kubernetes.target import KubernetesTarget


class ActionModule(RemoteAction):
    _requires_connection = False

    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        target = KubernetesTarget(self, args)
        settings = target.session.settings
        return target.run(
            submit.run, settings["entrypoint"], settings["runtime_env"], args["stream"], settings["job_secrets"]
        )
