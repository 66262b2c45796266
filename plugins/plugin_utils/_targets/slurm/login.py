"""One task's dealings with a login node."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..._access import state_dirs
from ..._access.cache import Cache
from ..._access.state_dirs import Identity
from ..._ansible.action import shown
from ..._ansible.remote_action import RemoteAction
from ..._settings import resolve
from . import formatting
from . import settings as slurm_settings


class Login:
    def __init__(self, action: RemoteAction) -> None:
        self.action = action
        self.check: bool = action._task.check_mode
        self.host: str = action.vars["inventory_hostname"]
        self.given = resolve.read(action.vars, action._templar)
        self.settings = slurm_settings.parse(self.given)
        login = state_dirs.login_of(action.vars["hostvars"][self.host], per_user=True)
        identity = Identity("slurm", f"{login}, {self.settings['node_dir']}", state_dirs.inventory_of(action.vars))
        folder = state_dirs.choose(self.settings["cluster_name"], self.given.get("ray_state_dir"), lambda: identity)
        self.settings["state_dir"] = str(folder)
        self.cache = Cache(self.settings, self.check, identity)
        self.changed = False
        self.diff: list[Any] = []

    def ask(self, step: str, **options: Any) -> dict[str, Any]:
        answer = self.action.ask("ray_slurm", settings=self.settings, step=step, **options)
        self.changed |= answer["changed"]
        self.diff += answer.get("diff", [])
        return answer

    def remember(self, job: Mapping[str, Any]) -> None:
        slurm = job["slurm"] or {}
        facts = {key: job[key] for key in ("id", "phase", "outcome", "exit_code", "log")}
        facts.update({key: slurm.get(key) for key in ("state", "reason", "restarts")})
        self.cache.write_status(formatting.nodes(job), job=facts)
        if job["phase"] != "ended":
            self.cache.write("token", job["token"])

    def result(self, lines: list[str], **more: Any) -> dict[str, Any]:
        diff = {"diff": self.diff} if self.action._task.diff and self.diff else {}
        return {**shown("\n".join(lines)), "changed": self.changed, **diff, **more}
