"""`connect`: fills the controller's folder from the head, and brings the head's ports to this machine."""

from __future__ import annotations

import shlex

from .._access.tunnel import LOOPBACK
from .target import Outcome, Target


def run(target: Target) -> Outcome:
    cache = target.cache
    if target.settings["disconnect"]:
        cache.tunnel.close()
        outcome = Outcome(["The tunnel is closed." if cache.changes.diff else "No tunnel was open."])
    else:
        outcome = _connect(target)
    target.changes.diff += cache.changes.diff
    return outcome


def _connect(target: Target) -> Outcome:
    cache, head = target.cache, target.head_access()
    for name, secret in (("token", head.token), ("jupyter_token", head.jupyter.get("token"))):
        if secret:
            cache.write(name, secret)
    shells = target.shell_commands(head)
    ports = {"dashboard": head.dashboard}
    if head.jupyter:
        ports["jupyter"] = f"{LOOPBACK}:{head.jupyter['port']}"
    ports.update({str(port): f"{LOOPBACK}:{port}" for port in target.settings["forward_ports"]})
    local = target.forward(head, ports)
    cache.write_env(head.settings, head.python, local["dashboard"])

    dashboard = f"http://{local['dashboard']}"
    lines = [f"Dashboard: {dashboard}" + (f" (the token is in {cache.folder}/token)" if head.token else "")]
    if head.jupyter:
        url = f"{'https' if head.jupyter['tls'] else 'http'}://{local['jupyter']}/lab"
        lines.append(f"JupyterLab: {url} (the token is in {cache.folder}/jupyter_token)")
    lines += [f"The head's port {port}: {local[str(port)]}" for port in target.settings["forward_ports"]]
    lines.append(f"For `ray job` and `ray list`: . {shlex.quote(str(cache.folder / 'env'))}")
    lines.append(f"A shell on the head: {'  or  '.join(shells)}")
    if head.problem:
        lines.append(f"But Ray is not up. {head.problem}")
    return Outcome(lines, bool(head.problem), {"dashboard": dashboard})
