"""`connect`: fills the controller's folder from the head, and brings the head's ports to this machine."""

from __future__ import annotations

import shlex

from ...module_utils._ray import auth_check
from .._access import own_python
from .._access.tunnel import LOOPBACK
from . import serve_report
from .target import HeadAccess, Outcome, Target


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
    ports = {"dashboard": head.dashboard, "client": head.client}
    if head.jupyter:
        ports["jupyter"] = f"{LOOPBACK}:{head.jupyter['port']}"
    if head.serve:
        ports["serve"] = serve_report.address(head.serve)
    ports.update({str(port): f"{LOOPBACK}:{port}" for port in target.settings["forward_ports"]})
    local = target.forward(head, ports)
    cache.write_env(head.settings, head.python, local["dashboard"], local["client"])

    dashboard = f"http://{local['dashboard']}"
    lines = [f"Dashboard: {dashboard}" + (f" (the token is in {cache.folder}/token)" if head.token else "")]
    if head.jupyter:
        url = f"{'https' if head.jupyter['tls'] else 'http'}://{local['jupyter']}/lab"
        lines.append(f"JupyterLab: {url} (the token is in {cache.folder}/jupyter_token)")
    if head.serve:
        lines.append(f"Serve: {head.serve['scheme']}://{local['serve']}")
    lines += [f"The head's port {port}: {local[str(port)]}" for port in target.settings["forward_ports"]]
    env = str(cache.folder / "env")
    lines.append(f"For ray.init(), `ray job` and `ray list`: . {shlex.quote(env)}")
    lines.append(f"A shell on the head: {'  or  '.join(shells)}")
    if head.problem:
        lines.append(f"But Ray is not up. {head.problem}")
    report: dict[str, object] = {"env": env, "ports": local}
    if not head.problem and not target.check:
        lines += _client_problems(local["client"])
        if versions := own_python.of_cluster(local["dashboard"], head.token):
            report.update(versions._asdict())
            lines += _version_notes(head, versions)
    return Outcome(lines, bool(head.problem), {"dashboard": dashboard}, report)


def _client_problems(address: str) -> list[str]:
    """A tunnel opens even where its far end cannot reach the port, as on a login node behind a site's firewall."""
    host, _, port = address.rpartition(":")
    answer = auth_check.client(host, int(port))
    if answer.verdict != auth_check.UNKNOWN:
        return []
    return [
        f"But Ray Client does not answer at {address} ({answer.detail}). Unless it asks for TLS, ray.init() will not "
        "reach the cluster from here: use `submit`, `ray job` or the shell."
    ]


def _version_notes(head: HeadAccess, versions: own_python.Versions) -> list[str]:
    notes = own_python.differences(own_python.find(), versions)
    if notes and head.settings["embedded"]:
        notes.append("That file puts the cluster's own Python first on PATH, and that one matches.")
    return notes
