"""Refuses a change that would end running work, unless `ray_force` is set."""

from __future__ import annotations

from ...module_utils._core.values import InputError
from ...module_utils._host import busy
from ...module_utils._host.system import HostError
from ...module_utils._kubernetes import readiness
from ...module_utils._kubernetes.api import ApiError, Object
from .head import PodDashboard
from .session import Session


def refuse_to_end_work(session: Session, cluster: Object, pods: list[Object], what: str) -> None:
    head = readiness.head(pods)
    if session.settings["force"] or not head:
        return
    try:
        work = busy.find(PodDashboard(session, cluster, head).request, 0)
    except (HostError, ApiError) as error:
        raise InputError(
            f"{what}, and it cannot be told whether jobs run. {error}\nRun again with -e ray_force=true."
        ) from None
    if names := work.jobs + work.drivers + work.actors:
        raise InputError(f"{what}, which ends: {', '.join(names)}. Wait for that, or run again with -e ray_force=true.")
