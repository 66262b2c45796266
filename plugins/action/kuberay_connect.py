"""Fills the controller's folder from the cluster, and brings the head's ports to this machine's loopback."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping
from typing import Any

from ..module_utils._core.versions import fingerprint
from ..plugin_utils._targets.kubernetes.head import PodDashboard
from ..plugin_utils._targets.kubernetes.relay import LOOPBACK
from ..plugin_utils._targets.kubernetes.session import KubeAction, Session, dashboard_port


class ActionModule(KubeAction):
    def act(self, session: Session, args: Mapping[str, Any]) -> Mapping[str, Any]:
        cache = session.cache
        session.changes.diff = cache.changes.diff
        if session.settings["disconnect"]:
            session.tunnel.close()
            session.lines.append("The tunnel is closed." if cache.changes.diff else "No tunnel was open.")
            return {}
        cluster, head = session.head()
        dashboard = PodDashboard(session, cluster, head)
        dashboard.request("GET", "/api/version")
        if not self._task.check_mode:
            cache.folder.mkdir(0o700, parents=True, exist_ok=True)
        more = {str(port): port for port in session.settings["forward_ports"]}
        orders = {"kubeconfig": _lasting(session.api.kubeconfig), "context": session.api.context}
        orders.update(namespace=session.namespace, name=cluster["metadata"]["name"])
        ports = session.tunnel.ensure(
            orders, fingerprint([orders, cluster["metadata"]["uid"]]), {"dashboard": dashboard_port(cluster), **more}
        )
        address = f"{LOOPBACK}:{ports['dashboard']}"
        session.write_env(cluster, address)
        login = f" (the token is in {cache.folder}/token)" if dashboard.node.token else ""
        place = ["--context", session.api.context] if session.api.context else []
        if isinstance(session.api.kubeconfig, str):
            place += ["--kubeconfig", session.api.kubeconfig]
        shell = ["kubectl", *place, "-n", session.namespace, "exec", "-it", head["metadata"]["name"], "--", "bash"]
        session.lines += [
            f"Dashboard: http://{address}{login}",
            *(f"The head's port {port}: {LOOPBACK}:{ports[port]}" for port in more),
            f"For `ray job` and `ray list`: . {shlex.quote(str(cache.folder / 'env'))}",
            f"A shell on the head: {shlex.join(shell)}",
        ]
        return {"dashboard": f"http://{address}"}


def _lasting(kubeconfig: str | dict[str, Any] | None) -> Any:
    """The relay runs in another folder."""
    files = kubeconfig or os.environ.get("KUBECONFIG")
    if isinstance(files, str):
        return os.pathsep.join(os.path.abspath(os.path.expanduser(each)) for each in files.split(os.pathsep) if each)
    return files
