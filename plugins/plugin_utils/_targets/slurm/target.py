"""The target of a cluster in a Slurm job. Everything goes through the login node."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from ....module_utils._core.settings import Settings
from ....module_utils._core.values import InputError, refuse
from ....module_utils._diagnostics import sync
from ....module_utils._ray.guard import Disruption, RunningWork
from ....module_utils._slurm import agent, submission, view
from ..._access import state_dirs
from ..._access.cache import Cache
from ..._access.state_dirs import Identity
from ..._ansible.remote_action import RemoteAction
from ..._commands import log_bundle
from ..._commands.target import Diagnosis, Finding, HeadAccess, HeadState, Logs, Outcome, Status, SyncNode
from ..._settings import resolve
from ..remote import RemoteTarget
from . import formatting
from . import settings as slurm_settings


class SlurmTarget(RemoteTarget):
    sync_scope = "On Slurm, sync copies to or from the login node."
    no_forwarding = (
        "The dashboard answers the login node, but not through a tunnel: its sshd forbids forwarding. "
        "status, submit and logs need none."
    )

    def __init__(self, action: RemoteAction, args: Mapping[str, Any]) -> None:
        super().__init__(action, args)
        self.given = resolve.read(action.vars, action._templar)
        self.settings = slurm_settings.parse(self.given)
        login = state_dirs.login_of(action.vars["hostvars"][self.host], per_user=True)
        identity = Identity("slurm", f"{login}, {self.settings['node_dir']}", state_dirs.inventory_of(action.vars))
        folder = state_dirs.choose(self.settings["cluster_name"], self.given.get("ray_state_dir"), lambda: identity)
        self.settings["state_dir"] = str(folder)
        self.cache = Cache(self.settings, self.check, identity)

    def save_token(self, job: Mapping[str, Any]) -> None:
        if job["phase"] != "ended":
            self.cache.write("token", job["token"])

    def follow_job(self) -> Mapping[str, Any]:
        """Print the Slurm job's output until it ends, and return the job."""
        return self.action.follow(self.action.say, lambda position: self.ask(view.follow, self.settings, position))

    def _running_job(self) -> dict[str, Any]:
        job = self.ask(view.read, self.settings)
        if not job["members"] or job["problem"]:
            lines = ["The cluster is not up. Run site.yml, which waits for it.", *formatting.describe(job)]
            raise InputError("\n".join(lines))
        return job

    @cached_property
    def head_location(self) -> tuple[Settings, Sequence[str]]:
        # The jobs' folders are on the shared file system, so they can be cleared with no cluster running.
        if self.settings["job_action"] == "clear":
            found = self.ask(view.users_of_folders, self.settings)
            return self.settings | {"node_dir": found["folder"]}, found["unlisted"]
        return self.settings | {"node_dir": self._running_job()["folder"]}, ()

    def status(self) -> Status:
        job = self.ask(view.read, self.settings, with_folders=True)
        self.save_token(job)
        return formatting.status(job)._replace(folders=job["folders"])

    def diagnose(self) -> Diagnosis:
        # This call fails, with the reason, unless Slurm accepts the request and the folder can be written.
        has_job = self.ask(submission.check, self.settings, {}, always=True)["has_job"]
        passed: dict[str, list[Finding]] = {"Request": [], "Folder": []}
        if not has_job:
            return Diagnosis({**passed, "Job": [Finding("There is no job yet.", serious=False)]})
        job = self.ask(view.read, self.settings)
        status, token = formatting.status(job), None
        if job["members"]:
            problem = self.ask(view.check_token, self.settings)["problem"]
            token = [Finding(problem)] if problem else []
        lost = [node for node in status.nodes if node["state"] != "alive" and job["phase"] == "ready"]
        nodes = [Finding(f"Ray lists it as {node['state']}.", (node["name"] or node["address"],)) for node in lost]
        checks = {
            "Job": [Finding(status.headline)] if formatting.has_failed(job) else [],
            "Nodes": ([*map(Finding, status.problems)] or nodes) if job["members"] else None,
            "Token": token,
        }
        return Diagnosis({**passed, **checks}, status)

    def head_access(self) -> HeadAccess:
        job = self._running_job()
        head = next(node for node in job["members"].values() if node["role"] == "head")
        gate, client = "{}:{}".format(*job["gate"]), f"{head['address']}:{head['port'] + agent.CLIENT}"
        return HeadAccess(job["token"], gate, job["shell"], self.settings, job["python"], client=client)

    def sync_node(self, path: str | None) -> SyncNode:
        return self.rsync_node(self.ask(sync.on_login_node, self.settings, path))

    def logs(self) -> Logs:
        found = self.ask(view.logs, self.settings)
        nodes = {name: log_bundle.spool(answer) for name, answer in found["nodes"].items()}
        return Logs(nodes, "nodes", {"slurm": log_bundle.spool(found["job"], self.given)}, "the job's output")

    def follow_log(self, name: str) -> Outcome:
        if name != "job":
            raise refuse("ray_logs_follow", name, "On Slurm, follow `job`; Ray's own logs are in the bundle")
        job = self.follow_job()
        return Outcome([formatting.summary(job)], formatting.has_failed(job), {"exit_code": job["exit_code"]})

    def head_state(self, disruption: Disruption) -> HeadState:
        return HeadState(RunningWork(*self.ask(view.head_state, self.settings, disruption._asdict())["running"]))
