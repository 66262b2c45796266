"""Fills the controller's folder from the head, and brings the head's ports to this machine."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from typing import Any

from ..module_utils._core.values import InputError
from ..plugin_utils._access.cache import Cache
from ..plugin_utils._access.transport import Transport, transport_to
from ..plugin_utils._access.tunnel import LOOPBACK, dashboard_status
from ..plugin_utils._ansible.action import shown
from ..plugin_utils._ansible.remote_action import RemoteAction


class ActionModule(RemoteAction):
    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        settings = args["settings"]
        cache = Cache(settings, self._task.check_mode)
        if settings["disconnect"]:
            cache.tunnel.close()
            return self._result(cache, ["The tunnel is closed." if cache.changes.diff else "No tunnel was open."])
        way = transport_to(self)
        head = self.ask("ray_connect", settings=settings, login_uid=way.login_uid())
        cache.changes.diff += head.get("diff") or [{"prepared": "install the shell\n"}] * head["changed"]
        for name, secret in (("token", head["token"]), ("jupyter_token", head["jupyter"].get("token"))):
            if secret:
                cache.write(name, secret)
        shells = way.shell(cache, head)
        served = self._forward(way, cache, head)
        cache.write_env({**settings, **head["settings"]}, head["python"], served["dashboard"])

        login = f" (the token is in {cache.folder}/token)" if head["token"] else ""
        lines = [f"Dashboard: http://{served['dashboard']}{login}"]
        if head["jupyter"]:
            url = f"{'https' if head['jupyter']['tls'] else 'http'}://{served['jupyter']}/lab"
            lines.append(f"JupyterLab: {url} (the token is in {cache.folder}/jupyter_token)")
        lines += [f"The head's port {port}: {served[str(port)]}" for port in settings["forward_ports"]]
        lines.append(f"For `ray job` and `ray list`: . {shlex.quote(str(cache.folder / 'env'))}")
        lines.append(f"A shell on the head: {'  or  '.join(shells)}")
        if head["problem"]:
            lines.append(f"But Ray is not up. {head['problem']}")
        return {
            **self._result(cache, lines),
            "dashboard": f"http://{served['dashboard']}",
            "failed": bool(head["problem"]),
        }

    def _forward(self, way: Transport, cache: Cache, head: Mapping[str, Any]) -> dict[str, str]:
        targets = {"dashboard": "{dashboard_host}:{dashboard_port}".format(**head["settings"])}
        if head["jupyter"]:
            targets["jupyter"] = f"{LOOPBACK}:{head['jupyter']['port']}"
        targets.update({str(port): f"{LOOPBACK}:{port}" for port in cache.settings["forward_ports"]})
        for _ in range(2):
            served = way.forward(cache, targets)
            if self._task.check_mode or head["problem"] or dashboard_status(served["dashboard"]):
                return served
            # A tunnel outlives for a minute the head's reboot, or this machine's sleep.
            cache.tunnel.close()
        raise InputError(
            "The dashboard answers on the head, but not through a tunnel. "
            "Set AllowTcpForwarding to yes or local in the head's sshd_config."
        )

    def _result(self, cache: Cache, lines: list[str]) -> dict[str, Any]:
        diff = cache.changes.diff
        return {**shown("\n".join(lines)), "changed": bool(diff), **({"diff": diff} if self._task.diff else {})}
