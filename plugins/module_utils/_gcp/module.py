"""What the modules for single GCP resources have in common."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from .._cloud import calls, resize, tags
from .._cloud import module as shared
from .._cloud.data import Json
from .._cloud.fill import Fill, Progress
from .._cloud.model import DELETING, NOT_OFFERED, Change, CloudError, Request, Vm
from .._cloud.spec import PUBLIC_KEY, Ssh
from .._core.schema import ListOf, Text
from .._core.values import InputError
from . import bodies, spec, updates
from .api import Api
from .pools import GcpPools
from .state import GcpState

COMMON: dict[str, Any] = {
    **shared.OPTIONS,
    "project": {"type": "str"},
    "auth": {"type": "str", "choices": list(spec.AUTH), "default": "auto"},
}
MACHINE: dict[str, Any] = {
    "subnet": {"type": "str"},
    "zones": {"type": "list", "elements": "str", "aliases": ["zone"]},
    "size": {"type": "list", "elements": "str", "default": ["e2-standard-2"]},
    "gpu": {"type": "str"},
    "gpu_count": {"type": "int", "default": 1},
    "image": {"type": "str", "default": "ubuntu"},
    "spot": {"type": "bool", "default": False},
    "preemptible": {"type": "bool", "default": False},
    "on_demand_fallback": {"type": "bool", "default": False},
    "eviction_policy": {"type": "str", "choices": list(spec.EVICTION_POLICIES), "default": "Delete"},
    "disk_gb": {"type": "int"},
    "disk_type": {"type": "str", "choices": list(spec.DISK_TYPES)},
    "data_disks": {"type": "list", "elements": "dict"},
    "secure_boot": {"type": "bool", "default": False},
    "service_account": {"type": "str"},
    "labels": {"type": "dict"},
    "metadata": {"type": "dict"},
    "network_tags": {"type": "list", "elements": "str"},
    "user": {"type": "str", "default": "ubuntu"},
    "public_keys": {"type": "list", "elements": "str", "no_log": False},
    "os_login": {"type": "bool"},
    "startup_script": {"type": "str", "no_log": True},
    "allow_replace": {"type": "bool", "default": False},
}
_NAME = Text(r"[a-z]([a-z0-9-]{0,48}[a-z0-9])?", "Use up to 50 lower-case letters, digits and inner hyphens")
_OWNER = Text(r"[a-z0-9_-]{1,63}", "Use up to 63 lower-case letters, digits, - and _")


class Task(shared.BaseTask):
    def __init__(self, params: Mapping[str, Any], check: bool) -> None:
        super().__init__(params, check)
        self.name = _NAME.parse("name", params["name"])
        self.api = Api(_OWNER.parse("owner", params["owner"]), params["project"], params["auth"])


class Group:
    """The VMs of one task. Their label is not the one of a cluster's pools, so a cluster leaves them alone."""

    def __init__(self, task: Task, noun: str, single: bool) -> None:
        self.task, self.subject = task, f"{noun} {task.name}"
        label = tags.PREFIX + ("instance" if single else "group")
        self.requests: list[Request] = []
        self._found: list[Json] = []
        if not task.present:
            self.pools = GcpPools(task.api, "", label, GcpState())
            self.vms = self.members()
            return
        self.blueprint = self._blueprint(label, single)
        self.machine = self.blueprint.machine
        self.pools = GcpPools(task.api, spec.region_of(self.machine.zones[0]), label, GcpState())
        self.pools.blueprints[task.name] = self.blueprint
        _, (found, requests) = calls.together(
            partial(self.pools.catalogue.check_place, [self.blueprint]), self.pools.read_all
        )
        if problems := self.pools.catalogue.problems:
            raise InputError("\n".join(problems))
        self._found = [vm for vm in found if vm["labels"][label] == task.name]
        self.requests = requests.get(task.name, [])
        self.vms = [vm for vm in map(self.pools.describe, self._found) if vm.state != DELETING]

    def _blueprint(self, label: str, single: bool) -> bodies.Blueprint:
        task, params = self.task, self.task.params
        fields = {field.name for field in dataclasses.fields(spec.GcpMachine)}
        machine = spec.GcpMachine.parse({key: params[key] for key in fields & set(params)})
        region = spec.region_of(ListOf(spec.ZONE, may_be_empty=False).parse("zones", machine.zones)[0])
        subnet = spec.SUBNET.parse("subnet", params["subnet"])
        spec.check_zones("zones", machine.zones, region)
        spec.check_subnet("subnet", subnet, region)
        user = Ssh.parse({"user": params["user"]}).user
        spec.check_user("user", user, params["os_login"])
        return bodies.Blueprint(
            subject=self.subject,
            name=task.name,
            single=single,
            machine=machine,
            subnet=task.api.path(subnet),
            labels={**tags.make(task.api.owner, machine.labels), label: task.name},
            network_tags=list(dict.fromkeys(machine.network_tags)),
            user=user,
            os_login=params["os_login"],
            keys=ListOf(PUBLIC_KEY).parse("public_keys", params["public_keys"] or []),
            public_ip=params.get("public_ip", False),
            address=params.get("address") or "",
            first_metadata=[("startup-script", params["startup_script"])] if params["startup_script"] else [],
        )

    def members(self) -> list[Vm]:
        found = (vm for vm in self.pools.members(self.task.name) if vm.state != DELETING)
        return sorted(found, key=lambda vm: (vm.created, vm.name))

    def replacements(self, vms: Sequence[Vm]) -> list[Change]:
        """Raises unless the task allows them."""
        found = (change._replace(subject=self.subject) for vm in vms for change in resize.outdated(self.machine, vm))
        fixed = list({str(change): change for change in found}.values())
        self.task.consent(fixed)
        return fixed

    def prepare(self, target: int) -> Progress:
        """Check sizes, GPUs and the image before anything is written."""
        progress = Progress(target, list(self.requests))
        barred = self.pools.catalogue.capacity({self.task.name: self.blueprint}).barred
        progress.refusals = {placement: (NOT_OFFERED, why) for (_, placement), why in barred.items()}
        if len(progress.refusals) == len(self.machine.placements):
            raise InputError("\n  ".join([f"The {self.subject} lists no size that can be used:", *progress.explain()]))
        return progress

    def update(self) -> None:
        steps = self.pools.updates(self._found)
        if self.task.will(updates.changes_of(steps)):
            updates.carry_out(steps)

    def fill(self, progress: Progress) -> None:
        Fill(self.pools, self.task.name, self.machine, progress).run()
        self.vms = self.members()
        if (have := len(resize.usable(self.machine, self.vms))) < progress.target:
            summary = f"The {self.subject} has {have} of {progress.target} VMs:"
            raise CloudError("\n  ".join([summary, *progress.explain()]))

    def delete(self, vms: Sequence[Vm]) -> None:
        if self.task.will([Change(f"VM {vm.name}", "", "present", None) for vm in vms]):
            for handle in self.pools.delete(vms):
                calls.until(partial(self.pools.done, handle), "VMs to go")
        names = {vm.name for vm in vms}
        self.vms = [vm for vm in self.vms if vm.name not in names]


def facts(vm: Vm) -> dict[str, Any]:
    return {"name": vm.name, "address": vm.address, "state": vm.state, **vm.placement._asdict()}


def run_module(options: Mapping[str, Any], work: Callable[[Task], Mapping[str, Any]], needs: Sequence[str]) -> None:
    shared.run({**COMMON, **options}, needs, Task, work)
