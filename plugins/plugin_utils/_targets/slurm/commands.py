"""`status`, `doctor`, `connect`, `submit`, `logs` and `sync`, all through the login node."""

from __future__ import annotations

import json
import shlex
from pathlib import Path
from typing import Any

from ....module_utils._core.values import InputError, refuse
from ....module_utils._diagnostics import secrets
from ....module_utils._launcher import trees
from ..._access.transport import transport_to
from ..._access.tunnel import dashboard_status
from ..._commands import log_bundle, outputs
from ..._settings import registry
from ..._transfer import rsync
from . import formatting
from .login import Login


def status(login: Login) -> dict[str, Any]:
    job = login.ask("look")
    login.remember(job)
    lines = [*formatting.account(job), *outputs.usage(login.ask("folders")["folders"])]
    return login.result(lines, failed=bool(job["problem"]), job=job["id"])


def doctor(login: Login) -> dict[str, Any]:
    found = login.ask("check", wanted={}, always=True)
    lines = ["Slurm accepts the request, and the cluster's folder can be written."]
    if not found["has_job"]:
        return login.result([*lines, "There is no job yet."])
    job = login.ask("look")
    lost = job["phase"] == "ready" and any(node["state"] != "alive" for node in formatting.nodes(job))
    problem = login.ask("token")["problem"] if job["members"] else ""
    failed = formatting.has_failed(job) or job["hopeless"] or lost or bool(problem)
    return login.result([*lines, *formatting.account(job), *filter(None, [problem])], failed=failed)


def _running(login: Login) -> dict[str, Any]:
    job = login.ask("look")
    if not job["members"] or job["problem"]:
        raise InputError(
            "\n".join(["The cluster is not up. Run site.yml, which waits for it.", *formatting.account(job)])
        )
    return job


def reach(login: Login) -> dict[str, Any]:
    """The settings with which ray_job finds the head from the login node."""
    if login.settings["job_action"] == "clear":
        return {"settings": {**login.settings, **login.ask("users")["found"]}}
    return {"settings": {**login.settings, "node_dir": _running(login)["folder"]}}


def connect(login: Login) -> dict[str, Any]:
    cache = login.cache
    if login.settings["disconnect"]:
        cache.tunnel.close()
        lines, more = ["The tunnel is closed." if cache.changes.diff else "No tunnel was open."], {}
    else:
        job, way = _running(login), transport_to(login.action)
        cache.write("token", job["token"])
        shells = way.shell(cache, {"shell": job["shell"], "sshd": None})
        for _ in range(2):
            served = way.forward(cache, {"dashboard": "{}:{}".format(*job["gate"])})["dashboard"]
            # With the token, since sshd may reach the gate from another address than the login node's calls.
            if login.check or dashboard_status(served, job["token"]) == 200:
                break
            cache.tunnel.close()
        else:
            raise InputError(
                "The dashboard answers the login node, but not through a tunnel: its sshd forbids forwarding. "
                "status, submit and logs need none."
            )
        cache.write_env(login.settings, job["python"], served)
        more = {"dashboard": f"http://{served}"}
        lines = [
            f"Dashboard: http://{served} (the token is in {cache.folder}/token)",
            f"For `ray job` and `ray list`: . {shlex.quote(str(cache.folder / 'env'))}",
            f"A shell on the head: {'  or  '.join(shells)}",
        ]
    login.changed, login.diff = bool(cache.changes.diff), cache.changes.diff
    return login.result(lines, **more)


def logs(login: Login) -> dict[str, Any]:
    settings = login.settings
    if name := settings["logs_follow"]:
        if name != "job":
            raise refuse("ray_logs_follow", name, "On Slurm, follow `job`; Ray's own logs are in the bundle")
        if login.check:
            return {}
        job = login.action.follow(login.action.say, "ray_slurm", settings=settings, step="follow")
        return login.result([formatting.summary(job)], failed=formatting.has_failed(job), exit_code=job["exit_code"])
    path = log_bundle.destination(settings["logs_dest"], settings["cluster_name"])
    if login.check:
        return {"changed": True}
    hosts = login.ask("logs")["hosts"]
    given = {name: login.given.get(name) for name, setting in registry.SETTINGS.items() if setting.secret}
    hosts["slurm"]["secrets"] += secrets.within(given)
    with trees.temporary() as folder:
        files = {host: Path(folder, str(number)) for number, host in enumerate(hosts)}
        for host, file in files.items():
            file.write_text(json.dumps(hosts[host]))
        errors = log_bundle.write(path, files)
    summary = f"{path} holds the job's output and the logs of {len(hosts) - 1 - len(errors)} nodes."
    missing = [f"Missing {host}: {error}" for host, error in errors.items()]
    return login.result([summary, *missing], changed=True, path=str(path))


def sync(login: Login) -> dict[str, Any]:
    settings = login.settings
    if "_raw_params" in login.action.vars:
        raise InputError("""A path is cut at a space. Quote it twice: -e 'ray_push="my files"'.""")
    if not settings["push"] and not settings["pull"]:
        raise InputError("ray_push and ray_pull are both unset. On Slurm, sync copies to or from the login node.")
    rsync.check(settings)
    node = login.ask("home", path=rsync.from_a_job(settings))
    transfer = rsync.Transfer.of(settings, node["home"], login.host, node["mounts"], node["start"])
    lines = transfer.run(transport_to(login.action).remote_shell(), [], login.check)
    login.changed, login.diff = bool(lines), [{"prepared": "\n".join(lines)}] * bool(lines)
    outcome = f"{len(lines)} {'to change' if login.check else 'changed'}" if lines else "up to date"
    return login.result([f"{transfer.source} -> {transfer.dest}: {outcome}"])
