"""The steps of the bake playbook on the controller: start builders, capture them, and delete them."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..module_utils._cloud import builders, calls, cleanup_watchdog, images
from ..module_utils._cloud.builders import Job
from ..module_utils._cloud.model import CloudError
from ..module_utils._cloud.spec import HEAD, group_name
from ..module_utils._core.values import InputError
from ..plugin_utils._ansible import parent_watch
from ..plugin_utils._ansible.action import Action, shown
from ..plugin_utils._images import recipe
from ..plugin_utils._targets.cloud import pool_settings, ssh_login

_OPTIONS = {
    "stage": {"type": "str", "required": True, "choices": ["plan", "start", "finish"]},
    "plan": {"type": "dict"},
}
_STOPPED = "the connection was lost, or a step that all builders share has failed. See above."


class ActionModule(Action):
    _requires_connection = False

    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        parent_watch.end_with_playbook()
        required = [("stage", stage, ("plan",)) for stage in ("start", "finish")]
        _, options = self.validate_argument_spec(_OPTIONS, required_if=required)
        if not (described := self.vars.get("rayfleet_cloud")):
            raise InputError(
                "bake needs an Azure or GCP cluster file as its inventory: check -i. "
                "For any other machine, use the role rayfleet.cluster.ray_image, for example from Packer."
            )
        self.cluster = recipe.cluster_of(described)
        self.cloud = getattr(recipe.provider(described["provider"], "cloud"), f"{described['provider'].title()}Cloud")
        self.folder = Path(described["state_dir"], "bake")
        try:
            if options["stage"] == "plan":
                return self._plan(described)
            plan = options["plan"]
            self.store = self.cloud(self.cluster).images(plan["store"])
            self.builders = [(job, self._builder(job, plan)) for job in map(Job._make, plan["jobs"])]
            return self._start() if options["stage"] == "start" else self._finish()
        except CloudError as error:
            return {"failed": True, "msg": str(error)}

    def _builder(self, job: Job, plan: Mapping[str, Any]) -> Any:
        return self.cloud(builders.cluster_of(self.cluster, job.pools, plan["sizes"][job.pools[0]], job.lender))

    def _plan(self, described: Mapping[str, Any]) -> dict[str, Any]:
        plans = pool_settings.plans(self._task, self._templar, described)
        plan, check = recipe.recipes(self._task, self._templar, described, plans), bool(self._task.check_mode)
        if not plan["names"]:
            raise InputError("ray_image_use is 'never' for the head and every pool. Unset it to bake.")
        found = images.find_all(self.cloud(self.cluster).images(plan["store"]), plan["names"].values())
        kept = {} if plan["rebuild"] else found
        locked = not plans[HEAD]["settings"]["env_path"]
        jobs = builders.jobs(plan["names"], kept, locked)
        lines = [f"Up to date: {image['id']}" for image in kept.values() if image]
        if jobs:
            builders.require_a_way_in(self.cluster)
        for job in jobs:
            vm = f" ({builders.survey(job, self._builder(job, plan), check)[1]})" if check else ""
            if job.lender:
                lines.append(f"A VM of {job.image} lends its package versions{vm}.")
            else:
                lines.append(f"To bake for {job.subject}: {job.image}{vm}")
        left_over = self._take_charge(keep=bool(jobs)) if not check else []
        lines += [f"Deleted what an earlier bake left: {', '.join(left_over)}"] if left_over else []
        # A running cluster's new workers get the head's versions, so its images should have them.
        head_lends = jobs and locked and not plan["rebuild"] and not any(job.lender for job in jobs)
        return {
            "notices": lines,
            "changed": bool(left_over or (check and jobs)),
            "plan": {**plan, "jobs": [] if check else [list(job) for job in jobs]},
            "lenders": self.vars["groups"]["ray_head"] if head_lends and not check else [],
            "settings": plans[HEAD]["settings"],
        }

    def _take_charge(self, keep: bool) -> list[str]:
        ssh_login.make_private(self.folder.parent)
        ssh_login.make_private(self.folder)
        # This task runs in a child of ansible-playbook.
        cleanup_watchdog.post(self.folder, os.getppid(), self.cloud, self.cluster)
        left_over = builders.remove_all(self.cloud, self.cluster)
        if not keep:
            cleanup_watchdog.dismiss(self.folder)
        return left_over

    def _start(self) -> dict[str, Any]:
        ssh = self.cluster.ssh
        try:
            vms = builders.start(self.store, self.builders, ssh_login.public_keys(ssh, self.folder, make=True))
        except (InputError, CloudError) as error:
            raise InputError(f"{error}\n{self._clean_up()}") from None
        hosts = [
            {
                "name": vm.name,
                "group": "ray_head" if job.pools[0] == HEAD else group_name(job.pools[0]),
                "pool": job.pools[0],
                "lends": bool(job.lender),
                "address": vm.address,
                **ssh_login.Route(ssh, ssh_login.private_key(ssh, self.folder), self.folder, vm).variables(vm),
            }
            for (job, _), vm in zip(self.builders, vms)
        ]
        return {"changed": True, "hosts": hosts}

    def _capture(self, job: Job, builder: Any) -> tuple[str, str]:
        """The image's id, or why there is none."""
        host = self.states[job.pools[0]]
        if not host["sealed"]:
            return "", f"No image for {job.subject}: {host['error']}"
        try:
            return self.store.capture(job.image, builder), ""
        except CloudError as error:
            return "", f"No image for {job.subject}: {error}"

    def _finish(self) -> dict[str, Any]:
        hostvars = self.vars["hostvars"]
        self.states = {
            hostvars[name]["rayfleet_pool"]: {
                "sealed": hostvars[name].get("__ray_image_sealed", False),
                "error": f"on {name}, {hostvars[name].get('__ray_image_error', _STOPPED)}",
            }
            for name in self.vars["groups"]["rayfleet_builders"]
        }
        wanted = [pair for pair in self.builders if not pair[0].lender]
        outcomes = calls.each(lambda pair: self._capture(*pair), wanted)
        lines = [error or f"Baked for {job.subject}: {image}" for (job, _), (image, error) in zip(wanted, outcomes)]
        whole = all(image for image, _ in outcomes)
        lines.append(self._clean_up(tidy=not whole))
        if not whole or self.folder.exists():
            return {"failed": True, "msg": "\n".join(lines)}
        return {**shown("\n".join(lines)), "changed": True}

    def _clean_up(self, tidy: bool = True) -> str:
        try:
            calls.each(lambda pair: pair[1].destroy(False), self.builders)
        except CloudError as error:
            return f"A builder could not be deleted, and may be billed. Bake again to delete it. {error}"
        cleanup_watchdog.dismiss(self.folder)
        try:
            if tidy:
                self.store.tidy([job.image for job, _ in self.builders if not job.lender])
        except CloudError as error:
            return f"No builder is left. An empty image may be. {error}"
        return "No builder is left."
